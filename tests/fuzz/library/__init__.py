"""`lw.vectorize`, `lw.reduce`, `lw.scan`, `lw.sort` and `lw.argsort`, on any axes of any layout, against NumPy."""
