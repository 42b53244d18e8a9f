"""A trace's picture of memory (`stores`), the scratch that it works in (`blocks`), and its own kernels (`moves`)."""
