"""A shuffle: each work-item takes a value from the item two lanes before it in its sub-group."""

import numpy as np

import lanewise as lw
from lanewise.demos import Report

ITEMS, GROUP, SUB_GROUP, SHIFT = 256, 64, 16, 2


@lw.kernel(sub_group_size=SUB_GROUP)
def shuffle_lanes(values: np.ndarray, sizes: np.ndarray) -> None:
    i = lw.global_id(0)
    lane = values.dtype.type(lw.sub_group.lane())
    values[i] = lw.sub_group.shuffle_up(lane, SHIFT)
    sizes[i] = lw.sub_group.size()


def run_on(device: lw.Device, dtype: str) -> Report:
    values, sizes = np.zeros(ITEMS, dtype), np.zeros(ITEMS, np.int32)
    lw.launch(shuffle_lanes, ITEMS, values, sizes, group_size=GROUP, device=device)
    # The first lanes have nothing before them, and keep their own values.
    lanes = np.arange(ITEMS) % SUB_GROUP
    expected = np.where(lanes >= SHIFT, lanes - SHIFT, lanes)
    return {
        "device": device.id,
        "dtype": dtype,
        "sub_group_size": int(sizes[0]),
        "values": values[:SUB_GROUP].tolist(),
        "passed": bool((values == expected).all() and (sizes == SUB_GROUP).all()),
    }


def run(devices: list[lw.Device]) -> Report:
    return {"results": [run_on(device, dtype) for device in devices for dtype in ("int32", "int64", "float32")]}


def show(report: Report) -> None:
    for result in report["results"]:
        values = " ".join(f"{value:g}" for value in result["values"])
        verdict = "" if result["passed"] else "  MISMATCH"
        print(f"{result['device']:<10}{result['dtype']:<9}sub-group size {result['sub_group_size']}: {values}{verdict}")
