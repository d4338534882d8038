"""The linear models, and what all models share."""
