"""Tables of counts from samples: `joint_table` bins and counts, and `labels` numbers labels."""
