"""Regular arithmetic on floats, and two kernels with barriers."""
