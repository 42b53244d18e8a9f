"""From IR to code, one folder for each kind of code."""
