"""Draws a report of benchmarks.cpu. The axis is logarithmic, so that one large ratio does not hide the rest."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.report import Row
from benchmarks.suites import CASES

STYLES = (("#1f6fb2", "o"), ("#e69f00", "s"), ("#777777", "D"), ("#009e73", "^"), ("#cc79a7", "v"), ("#56b4e9", "P"))


def draw(title: str, rows: dict[str, Row], picture: Path) -> None:
    cases = {name: row for name, row in rows.items() if row["ratio"] and CASES[name].in_mean}
    contenders = list(dict.fromkeys(contender for row in cases.values() for contender in row["timings"]))
    figure = Figure(figsize=(8, 1.4 + 0.3 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for contender, (colour, marker) in zip(contenders, STYLES, strict=False):
        speeds = [relative_speed(row, contender) for row in cases.values()]
        layer = 4 if contender == "Lanewise" else 3
        axes.scatter(speeds, list(cases), color=colour, marker=marker, label=contender, zorder=layer)
    for name, row in cases.items():
        place = max(row["ratio"], 1), name
        axes.annotate(f"{row['ratio']:.2f}×", place, (8, 0), textcoords="offset points", va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.3g}×")
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_xlabel("Speed relative to the fastest rival (right is faster)")
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(contenders), frameon=False)
    figure.savefig(picture, dpi=110)


def relative_speed(row: Row, contender: str) -> float:
    timings = row["timings"]
    if contender not in timings:
        return np.nan
    return row["ratio"] * timings["Lanewise"]["seconds"] / timings[contender]["seconds"]
