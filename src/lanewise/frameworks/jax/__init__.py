"""Operations on JAX's arrays: as `functions` that it transforms, whose launches XLA makes at `sites`."""
