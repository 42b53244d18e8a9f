"""The library's code in the kernel language. The compiler trusts it: it gets no checks, and its `assert`s refuse."""
