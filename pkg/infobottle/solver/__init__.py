"""The Information Bottleneck on a joint table."""
