"""KL divergences between the rows of two matrices."""
