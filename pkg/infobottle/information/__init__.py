"""Mutual information from samples.

The three main functions are in ``functions``, and all call ``estimate``. That reads the arguments
(``samples``, ``groups``) into a ``problem``, runs it on the ``cpu`` or a ``gpu``, and has
``diagnostics`` raise or warn. The estimators themselves are in csrc/information. ``by_column``
scores tables with text or gaps. ``layerwise`` is a result, which ``plotting`` draws, and
``recording`` collects layers from a torch model. ``transfer``, ``matrix`` and ``plane`` each have
one more public function, and ``significance`` has the nulls and tests.
"""
