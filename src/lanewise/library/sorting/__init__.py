"""`lw.sort` and `lw.argsort`: a `network` for lines that fit a group's memory, and `radix` passes for longer ones."""
