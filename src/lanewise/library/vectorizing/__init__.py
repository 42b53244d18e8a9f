"""`lw.vectorize`: `planning` turns a call into a launch, from shapes and types alone, and `running` runs that."""
