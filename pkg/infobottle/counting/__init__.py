"""Tables of counts from samples: `labels` and `axes` code the rows, and `joint_table` counts."""
