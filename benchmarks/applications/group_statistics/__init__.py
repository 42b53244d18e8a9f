"""Six statistics for each customer, from a pandas table of about 50 payments a customer to a table of results."""

import numpy as np

SIZES = {"cpu": 200_000, "gpu": 400_000, "tiny": 200}
PEERS = {"cpu": ["numba", "taichi"], "gpu": ["cupy"]}


def inputs(size: int) -> tuple[object, ...]:
    from examples.group_statistics import payments

    return (payments(size),)


def agrees(ours, theirs) -> bool:
    numbers = [table.drop(columns="longest_gap") for table in (ours, theirs)]
    return np.allclose(*numbers) and ours["longest_gap"].equals(theirs["longest_gap"])
