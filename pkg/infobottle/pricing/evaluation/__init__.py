"""How well a model does: ``portfolios`` trades on it, and ``scores`` sums up the months."""
