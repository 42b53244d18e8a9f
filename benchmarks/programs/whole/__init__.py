"""Programs of the kinds in Rodinia, Parboil and HeCBench, most of them of several launches."""
