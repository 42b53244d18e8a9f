"""The five programs of `lanewise demo`.

Each has its kernels, a `run` that returns a report fit for JSON, and a `show` that prints the report.
"""

from typing import Any

Report = dict[str, Any]
"""A JSON object."""
