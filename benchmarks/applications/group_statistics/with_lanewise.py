"""The example itself."""

from examples.group_statistics import by_customer as run

__all__ = ["run"]
