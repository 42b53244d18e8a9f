"""What the CPU's and the GPU's commands report: each contender's time for each case, and each suite's mean."""

import json
import statistics
from collections.abc import Collection
from typing import TypedDict

import typer

from benchmarks.suites import CASES, SUITE_OF
from benchmarks.tables import print_table


class Timing(TypedDict):
    seconds: float
    configuration: str
    agrees: bool


class Row(TypedDict):
    timings: dict[str, Timing]
    ratio: float | None
    """The time of the fastest rival over Lanewise's."""


class Mean(TypedDict):
    ratio: float
    cases: int
    lowest: float


def row_of(timings: dict[str, Timing], rivals: Collection[str]) -> Row:
    to_beat = [timing["seconds"] for contender, timing in timings.items() if contender in rivals]
    return {"timings": timings, "ratio": min(to_beat) / timings["Lanewise"]["seconds"] if to_beat else None}


def geometric_means(rows: dict[str, Row]) -> dict[str, Mean]:
    ratios: dict[str, list[float]] = {}
    for name, row in rows.items():
        if row["ratio"] and CASES[name].in_mean:
            ratios.setdefault(SUITE_OF[name], []).append(row["ratio"])
    return {
        suite: {"ratio": statistics.geometric_mean(values), "cases": len(values), "lowest": min(values)}
        for suite, values in ratios.items()
    }


def show(title: str, rows: dict[str, Row], versions: dict[str, str], configurations: bool) -> None:
    """A table for each suite. Cases that are outside its mean come below that."""
    means = geometric_means(rows)
    for suite in dict.fromkeys(SUITE_OF[name] for name in rows):
        members = {name: row for name, row in rows.items() if SUITE_OF[name] == suite}
        columns = list(dict.fromkeys(contender for row in members.values() for contender in row["timings"]))
        against = "Other checkout" in columns
        inside, outside = [], []
        for name, row in members.items():
            cells = [name, *(_cell(row["timings"].get(column), configurations) for column in columns)]
            cells.append(_ratio(row["ratio"]))
            if against:
                cells.append(_ratio(row_of(row["timings"], ["Other checkout"])["ratio"]))
            (inside if CASES[name].in_mean else outside).append(cells)
        if mean := means.get(suite):
            inside.append(
                [f"**Geometric mean of {mean['cases']}**", *[""] * len(columns), f"**{_ratio(mean['ratio'])}**"]
            )
        peers = "".join(f"; {column} {versions[column]}" for column in columns if versions.get(column))
        header = ["Program", *columns, "Speed-up", *["Over the other checkout"] * against]
        print_table(f"Suite {suite}: {title}{peers}", header, inside + outside)


def print_json(rows: dict[str, Row], **facts: object) -> None:
    print(json.dumps({**facts, "cases": rows, "geometric_means": geometric_means(rows)}, indent=2))


def exit_if_any_disagree(rows: dict[str, Row]) -> None:
    if not all(timing["agrees"] for row in rows.values() for timing in row["timings"].values()):
        raise typer.Exit(1)


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{2 if ratio >= 0.02 else 4}f}×"


def _cell(timing: Timing | None, configurations: bool) -> str:
    if timing is None:
        return ""
    configuration = f" ({timing['configuration']})" if configurations and timing["configuration"] else ""
    return f"{timing['seconds'] * 1e3:.3f}{configuration}{'' if timing['agrees'] else ' DISAGREES'}"
