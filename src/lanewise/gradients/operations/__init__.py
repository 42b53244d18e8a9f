"""The kinds of work that a trace follows. Each can run again, and has a derivative in both modes."""
