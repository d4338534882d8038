"""Tables of counts from samples, and codes for labels."""
