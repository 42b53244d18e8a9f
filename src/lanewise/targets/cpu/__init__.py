"""Gangs of work-items as explicit vector LLVM IR, and that as machine code.

`pipeline.py` lists the steps, which end in `planning/`. `generator.py` then writes `bodies/`, with `memory/` and
`writing/`. The other files are what a driver needs to compile, keep and call the result.
"""
