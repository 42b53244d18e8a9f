"""Arrays in a kernel: indexes and views, loads and stores, new arrays, broadcasting, and structured ones."""
