"""The applications of `examples/`, end to end, against the same programs in other Python libraries.

Each has a folder here. Its `__init__.py` imports no contender, and has:

- `SIZES`, by "cpu", "gpu" and "tiny", and `inputs(size)`, which gives a tuple of arguments on the host;
- `PEERS`, by "cpu" and "gpu": the import names of the libraries that have a twin;
- `agrees(ours, theirs)`, which compares two results.

`with_lanewise.py` and each `with_<peer>.py` have `run(*inputs, device)`, which goes from those to results on the host.
Lanewise's gets the device's name, and a peer's its kind.
"""
