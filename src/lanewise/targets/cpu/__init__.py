"""Gangs of work-items as explicit vector LLVM IR, and that as machine code."""
