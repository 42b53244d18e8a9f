"""A sum by a tree: local memory, barriers, and passes queued one behind another."""

import numpy as np

import lanewise as lw
from lanewise.demos import Report

GROUP = 64


@lw.kernel
def sum_groups(values: np.ndarray, sums: np.ndarray) -> None:
    scratch = lw.local_array(GROUP, values.dtype)
    i, me = lw.global_id(0), lw.local_id(0)
    scratch[me] = values[i] if i < len(values) else 0
    lw.barrier()
    half = GROUP // 2
    while half > 0:
        if me < half:
            scratch[me] += scratch[me + half]
        lw.barrier()
        half //= 2
    if me == 0:
        sums[lw.group_id(0)] = scratch[0]


def tree_sum(queue: lw.Queue, values: lw.Array) -> int:
    while True:
        size = lw.round_up(values.size, GROUP)
        sums = lw.empty(size // GROUP, values.dtype, device=values.device)
        queue.launch(sum_groups, size, values, sums, group_size=GROUP)
        if sums.size == 1:
            return int(sums[0])
        values = sums


def run_on(device: lw.Device, numbers: np.ndarray) -> Report:
    faults: list[Exception] = []
    values = lw.asarray(numbers, device=device, copy=True)
    with lw.Queue(device, on_error=faults.append) as queue:
        sums = {"tree": tree_sum(queue, values), "lw.reduce": int(lw.reduce(values)), "numpy": int(numbers.sum())}
    untouched = np.array_equal(values.to_numpy(), numbers)
    return {
        "device": device.id,
        "name": device.name,
        "platform": device.platform,
        "sums": sums,
        "faults": [str(fault) for fault in faults],
        "passed": len(set(sums.values())) == 1 and untouched and not faults,
    }


def run(devices: list[lw.Device], count: int) -> Report:
    numbers = np.random.default_rng(0).integers(0, 10, count, np.int64, endpoint=True)
    return {"count": count, "results": [run_on(device, numbers) for device in devices]}


def show(report: Report) -> None:
    for result in report["results"]:
        print(f"{result['device']}: {result['name']} (platform {result['platform']})")
        for fault in result["faults"]:
            print(f"  fault: {fault}")
        sums = result["sums"]
        print(f"  sum of {report['count']} values: tree {sums['tree']}, ", end="")
        print(f"lw.reduce {sums['lw.reduce']}, NumPy {sums['numpy']}{'' if result['passed'] else '  MISMATCH'}")
