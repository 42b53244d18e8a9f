"""Random Python objects around a kernel, changed between launches. `python -m fuzz.objects --help` runs them.

- `things`: numbers inside objects inside objects, each with ways to read it and to change it.
- `story`: from a seed to a module and a list of launches and changes, and the comparison with CPython.
"""
