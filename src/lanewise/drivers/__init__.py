"""What runs code on a device: `host`, `cuda`, `opencl` and `debug`. `base` is the contract."""
