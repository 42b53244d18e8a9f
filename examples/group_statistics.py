"""Statistics for each customer in a large pandas table: ragged slices, dates, and NumPy's functions in a kernel."""

from pathlib import Path

import numpy as np
import pandas as pd
import typer
from rich.progress import track

import lanewise as lw

BATCH = 2**16
MONDAY, WEEK = np.datetime64("1970-01-05"), np.timedelta64(7, "D")
SUMMARY = dict.fromkeys(("mean", "std", "median", "weekend", "best_week"), "f8") | {"longest_gap": "m8[s]"}


def is_weekend(times):
    return (times - MONDAY) % WEEK >= np.timedelta64(5, "D")


def best_week(times, amounts):
    """The most that was spent in any seven days."""
    best = total = 0.0
    oldest = 0
    for time, amount in zip(times, amounts, strict=True):
        total += amount
        while times[oldest] <= time - WEEK:
            total -= amounts[oldest]
            oldest += 1
        best = max(best, total)
    return best


@lw.kernel
def summarise(table, starts, summary):
    group = lw.global_id(0)
    rows = slice(starts[group], starts[group + 1])
    times, amounts = table["time"][rows], table["amount"][rows]
    summary["mean"][group] = amounts.mean()
    summary["std"][group] = amounts.std()
    summary["median"][group] = np.median(amounts)
    summary["weekend"][group] = amounts @ is_weekend(times) / amounts.sum()
    summary["best_week"][group] = best_week(times, amounts)
    summary["longest_gap"][group] = np.diff(times).max(initial=np.timedelta64(0, "s"))


def by_customer(table, device=None):
    """The table is sorted by customer, and then by time."""
    customers = table["customer"].to_numpy()
    starts = np.r_[0, np.flatnonzero(customers[1:] != customers[:-1]) + 1, len(table)]
    groups, index = len(starts) - 1, pd.Index(customers[starts[:-1]], name="customer")
    columns = {name: lw.asarray(table[name], device=device) for name in ("time", "amount")}
    summary = {name: lw.empty(groups, dtype, device=device) for name, dtype in SUMMARY.items()}
    starts = lw.asarray(starts, device=device)
    for first in track(range(0, groups, BATCH), "Summarising", transient=True):
        lw.launch(summarise, range(first, min(first + BATCH, groups)), columns, starts, summary)
    return pd.DataFrame({name: column.to_numpy() for name, column in summary.items()}, index, copy=False)


def with_pandas(table):
    amounts, customers = table["amount"], table["customer"]
    groups = amounts.groupby(customers)
    weeks = table.groupby("customer").rolling("7D", on="time")["amount"].sum()
    columns = {
        "mean": groups.mean(),
        "std": groups.std(ddof=0),
        "median": groups.median(),
        "weekend": amounts.where(table["time"].dt.day_of_week >= 5, 0).groupby(customers).sum() / groups.sum(),
        "best_week": weeks.groupby("customer").max(),
        "longest_gap": table["time"].groupby(customers).diff().fillna(pd.Timedelta(0)).groupby(customers).max(),
    }
    return pd.DataFrame(columns).astype(SUMMARY)


def payments(customers):
    """A year of them. Most customers pay a few dozen times, and a few pay thousands."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(customers, dtype=np.int32), random.lognormal(3.4, 1, customers).astype(int) + 1)
    year = 365 * 86400
    seconds = np.sort(who * np.int64(year) + random.integers(year, size=len(who))) % year
    amounts = random.lognormal(random.normal(3, 0.5, customers)[who], 0.7).round(2)
    return pd.DataFrame({"customer": who, "time": np.datetime64("2024-01-01", "s") + seconds, "amount": amounts})


def draw(summaries, out):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    returning = summaries[summaries["longest_gap"] > pd.Timedelta(days=1)]
    days = returning["longest_gap"] / pd.Timedelta(days=1)
    cells = axes.hexbin(days, returning["best_week"], gridsize=50, xscale="log", yscale="log", bins="log")
    axes.set(xlabel="Longest gap between payments, in days", ylabel="Most spent in a week")
    figure.colorbar(cells, label="Customers")
    figure.savefig(out)


def main(customers: int = 200_000, out: Path = Path("group_statistics.png"), device: str = "cpu"):
    table = payments(customers)
    summaries = by_customer(table, device)
    print(f"{len(table):,} payments", summaries, sep="\n")
    pd.testing.assert_frame_equal(summaries[:1000], with_pandas(table[table["customer"] < 1000]))
    print("The first thousand customers agree with pandas.")
    draw(summaries, out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
