"""A kernel's own Python, instrumented so that CPython runs it by the language's rules."""
