"""What the peers share: they take plain arrays, with times in seconds."""

import numpy as np
import pandas as pd

DAY = 86400
WEEK = 7 * DAY
MONDAY = 4 * DAY
NAMES = ("mean", "std", "median", "weekend", "best_week")


def taken_apart(table):
    """Where each group starts, the times and the amounts."""
    customers = table["customer"].to_numpy()
    starts = np.r_[0, np.flatnonzero(customers[1:] != customers[:-1]) + 1, len(table)]
    return starts, table["time"].to_numpy().view(np.int64), table["amount"].to_numpy()


def put_together(table, starts, numbers, gaps):
    columns = dict(zip(NAMES, numbers, strict=True), longest_gap=gaps.view("m8[s]"))
    return pd.DataFrame(columns, pd.Index(table["customer"].to_numpy()[starts[:-1]], name="customer"), copy=False)
