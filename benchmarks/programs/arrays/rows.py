"""An item for each row or column. A case has `n * n` elements, in a square or with one side of 8."""

from collections.abc import Callable

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats, integers

Shape = Callable[[int], tuple[int, int]]
SHAPES: dict[str, Shape] = {
    "": lambda n: (n, n),
    "_long": lambda n: (8, n * n // 8),
    "_short": lambda n: (n * n // 8, 8),
}
BAG = 16


@lw.kernel
def sum_rows(x, out):
    i = lw.global_id(0)
    out[i] = x[i].sum()


@lw.kernel
def sum_columns(x, out):
    j = lw.global_id(0)
    out[j] = x[:, j].sum()


def sum_case(axis: int, shape: Shape, n: int) -> Case:
    x, out = floats(0, shape(n)), np.zeros(shape(n)[1 - axis], np.float32)
    twin = Call(lambda torch, x, out: torch.sum(x, axis, out=out), (x, out))
    return Case([Launch(sum_rows if axis else sum_columns, out.shape, (x, out))], out, torch=[twin], tolerance=1e-4)


@lw.kernel
def softmax(x, out):
    i = lw.global_id(0)
    e = np.exp(x[i] - x[i].max())
    out[i] = e / e.sum()


def softmax_case(shape: Shape, n: int) -> Case:
    x, out = floats(0, shape(n), -4, 4), np.zeros(shape(n), np.float32)
    twin = Call(lambda torch, x, out: torch.ops.aten._softmax.out(x, 1, False, out=out), (x, out))
    return Case([Launch(softmax, x.shape[:1], (x, out))], out, torch=[twin], tolerance=1e-3)


@lw.kernel
def layer_norm(x, weight, bias, out):
    i = lw.global_id(0)
    out[i] = (x[i] - x[i].mean()) / np.sqrt(x[i].var() + 1e-5) * weight + bias


def layer_norm_case(shape: Shape, n: int) -> Case:
    x, out = floats(0, shape(n), -4, 4), np.zeros(shape(n), np.float32)
    weight, bias = floats(1, (2, x.shape[1]))
    twin = Call(lambda torch, x, weight, bias: torch.layer_norm(x, weight.shape, weight, bias), (x, weight, bias))
    return Case([Launch(layer_norm, x.shape[:1], (x, weight, bias, out))], out, torch=[twin], tolerance=1e-3)


@lw.kernel
def cross_entropy(logits, labels, out):
    i = lw.global_id(0)
    shifted = logits[i] - logits[i].max()
    out[i] = np.log(np.exp(shifted).sum()) - shifted[labels[i]]


def cross_entropy_case(shape: Shape, n: int) -> Case:
    rows, classes = shape(n)
    logits, labels, out = floats(0, shape(n), -4, 4), integers(1, rows, classes, np.int64), np.zeros(rows, np.float32)
    twin = Call(lambda torch, *arrays: torch.nn.functional.cross_entropy(*arrays, reduction="none"), (logits, labels))
    return Case([Launch(cross_entropy, (rows,), (logits, labels, out))], out, torch=[twin], tolerance=1e-3)


@lw.kernel
def embedding_bags(table, bags, out):
    i = lw.global_id(0)
    out[i] = table[bags[i]].sum(axis=0)


def bags_case(n: int) -> Case:
    count = max(n * n // 512, 2)
    table, bags = floats(0, (4 * count, 128)), integers(1, (count, BAG), 4 * count, np.int64)
    out = np.zeros((count, 128), np.float32)
    twin = Call(lambda torch, table, bags: torch.nn.functional.embedding_bag(bags, table, mode="sum"), (table, bags))
    return Case([Launch(embedding_bags, (count,), (table, bags, out))], out, torch=[twin], tolerance=1e-5)
