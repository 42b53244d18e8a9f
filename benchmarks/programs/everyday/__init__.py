"""What a user of PyTorch calls every day, written with scalar loops, against the operations of PyTorch itself."""
