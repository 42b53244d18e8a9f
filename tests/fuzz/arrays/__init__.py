"""Random kernels on whole arrays, compared with NumPy and with `debug`: `python -m fuzz --kind arrays`."""
