"""The "auto" estimator on a GPU, step for step as in csrc/information/cpu/auto.

Many estimates are made side by side. Their samples form a *stack*: a float64 array of shape
(samples, variables, observations), padded with zeros where a sample has fewer of either. Decisions
are taken on the host, from a few numbers a sample and with the CPU's own formulas. A host mask
named ``where`` says to which samples a step applies.

``batches`` cuts a problem into stacks, whose padding a ``layout`` knows. ``variable`` ranks one
side, ``sample`` pairs and shuffles the rows, and ``candidates`` says what is tried on them:
``gaussian``, ``neighbours``, ``summaries`` and ``discriminant``. Those build on ``view`` and
``dense``.
"""
