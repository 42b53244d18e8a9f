"""The kinds of job that ISPC is known for: graphics, sorting, a wave and option prices."""
