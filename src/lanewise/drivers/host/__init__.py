"""The `cpu` device: a native thread pool that runs machine code."""
