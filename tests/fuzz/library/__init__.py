"""`lw.vectorize`, `reduce=`, `lw.reduce`, `lw.scan` and the sorts, on any axes of any layout, against NumPy."""
