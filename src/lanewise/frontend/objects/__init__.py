"""Names and attributes, and the Python objects outside a kernel that they lead to."""
