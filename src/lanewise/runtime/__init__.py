"""What a launch goes through on its way to a driver.

A `kernel` and its arguments meet in `binding`, which gives a task for `schedule`. Arrays live in `memory`, and other
libraries' come through `interop`. `job` and `repeats` are the library's way in.
"""
