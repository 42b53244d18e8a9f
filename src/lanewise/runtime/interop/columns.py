"""Takes the columns of pandas and Polars as read-only NumPy arrays."""

import sys
from typing import Any

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.memory.view import NumpyArray


def as_array(column: Any, name: str) -> NumpyArray | None:
    """None if it is no column. In a column that pandas keeps in NumPy's own type, NaN and NaT are values."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas is not None and isinstance(column, (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray)):
        nulls = 0 if isinstance(column.dtype, np.dtype) else int(column.isna().sum())
        remedy = "fillna(value) or dropna()"
    elif polars is not None and isinstance(column, polars.Series):
        is_nested = isinstance(column.dtype, polars.Array) and len(column) > 0
        nulls = (column.reshape((-1,)) if is_nested else column).null_count()
        remedy = "fill_null(value) or drop_nulls()"
    else:
        return None
    if nulls:
        raise LaunchError(f"Argument `{name}` is a column with nulls ({nulls:,} of them): pass its {remedy}.")
    array: NumpyArray = column.to_numpy().view()
    if array.dtype.hasobject:
        remedy = "its .dt.tz_convert(None)" if hasattr(column.dtype, "tz") else "numbers, such as a category's codes"
        raise LaunchError(f"Argument `{name}` is a column of {column.dtype}, which has objects: pass {remedy}.")
    array.flags.writeable = False
    return array
