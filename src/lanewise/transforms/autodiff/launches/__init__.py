"""A whole launch's derivatives: what the host must keep for them, and the kernel with the marks that ask for them.

All here works on the front end's IR, which has indexes by axis and holds for any launch.
"""
