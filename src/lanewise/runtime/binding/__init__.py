"""From the arguments of a launch to what a device runs.

`arguments` and `sizes` have the rules. `path` applies them, and then has a `description` made for native code.
"""
