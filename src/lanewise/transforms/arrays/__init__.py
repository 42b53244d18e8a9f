"""From operations on whole arrays to loops: `lowering.py` has the order of the steps."""
