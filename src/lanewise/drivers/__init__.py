"""What runs code on a device. `base` is the contract."""
