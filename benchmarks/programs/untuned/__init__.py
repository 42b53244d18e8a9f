"""Programs that the compiler was not tuned on. One that guides a change moves to another suite, and is replaced."""
