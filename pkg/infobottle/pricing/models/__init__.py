"""The interface of a pricing model, and the models that need no network.

``base`` gives every method that users call, on top of ``state``, ``checks`` and ``saving``.
``ipca``, ``pca`` and ``fama_french`` are models; the last two share ``fixed_loadings``.
``packing``, ``regression`` and ``penalty`` hold what several models compute.
"""
