"""The example itself."""

from examples.path_tracer import render as run

__all__ = ["run"]
