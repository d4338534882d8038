"""The models whose loadings come from a neural network.

``estimators`` holds the public classes, and ``parameters`` a network's shape. The rest use torch:
``training`` is the whole fit, ``trainer`` takes its steps, ``fused_pass`` calls the kernels, and
``device`` is where they run.
"""
