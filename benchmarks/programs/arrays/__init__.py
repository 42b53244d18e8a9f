"""Rows and small matrices, written with NumPy's operations inside the kernel, against those of PyTorch."""
