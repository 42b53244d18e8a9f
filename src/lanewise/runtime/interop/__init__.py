"""Other libraries' arrays and kernels."""
