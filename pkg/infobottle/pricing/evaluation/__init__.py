"""How well a model does, as functions of arrays.

``portfolios`` trades on a model, and ``trading`` counts what that costs. ``scores`` sums up the
months, ``paired`` tells two models' scores apart, and ``alphas`` prices outside test assets.
"""
