"""Reverse mode: `tape` records the work and keeps its inputs, `sweep` walks back, and `checkpoints` recomputes."""
