"""Derivatives of the IR. `step.py` takes those that marks ask for, and `launches/` marks a whole kernel."""
