"""A kernel as a Python object: its parameters, constants and pickles."""
