"""Takes the columns of pandas and Polars as read-only NumPy arrays."""

import sys

import numpy as np

from lanewise.errors import LaunchError
from lanewise.runtime.memory.view import NumpyArray

from .readers import Foreign


def is_column(value: object) -> bool:
    polars = sys.modules.get("polars")
    return _is_of_pandas(value) or (polars is not None and isinstance(value, polars.Series))


def _is_of_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray))


def as_array(column: Foreign, name: str) -> NumpyArray:
    """In a column that pandas keeps in NumPy's own type, NaN and NaT are values."""
    if _is_of_pandas(column):
        nulls = 0 if isinstance(column.dtype, np.dtype) else int(column.isna().sum())
        remedy = "fillna(value) or dropna()"
    else:
        is_nested = isinstance(column.dtype, sys.modules["polars"].Array) and len(column) > 0
        nulls = (column.reshape((-1,)) if is_nested else column).null_count()
        remedy = "fill_null(value) or drop_nulls()"
    if nulls:
        raise LaunchError(f"Argument `{name}` is a column with nulls ({nulls:,} of them): pass its {remedy}.")
    array: NumpyArray = column.to_numpy().view()
    if array.dtype.hasobject:
        remedy = "its .dt.tz_convert(None)" if hasattr(column.dtype, "tz") else "numbers, such as a category's codes"
        raise LaunchError(f"Argument `{name}` is a column of {column.dtype}, which has objects: pass {remedy}.")
    array.flags.writeable = False
    return array
