"""From the arguments of a launch to what a device runs."""
