"""KL divergences between rows: `kl_matrix` checks and broadcasts, and `gpu` calls a GPU."""
