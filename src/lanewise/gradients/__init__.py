"""Gradients of functions on the host, which launch kernels. The compiler differentiates each launch.

- `interface`: `lw.grad` and its kin, with `conversions` for their arguments and results.
- `trace`: what is tracked during one call; `scalars` are its numbers.
- `rules`: what the runtime and the library call in place of their own work while a trace is open.
- `operations/`: each kind of work, with its derivatives.
- `forward`, `reverse/`: the two modes. `memory/` is what both work in.
"""
