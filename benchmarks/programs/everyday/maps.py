"""An item for each element of the result."""

import math

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, floats

WINDOW = 5


@lw.kernel
def transpose(x, out):
    i, j = lw.global_id()
    out[i, j] = x[j, i]


def transpose_case(n: int) -> Case:
    x, out = floats(0, (n, n)), np.zeros((n, n), np.float32)
    # The first is blocked for the cache but has one thread; the second has every thread.
    forms = (lambda torch, x, out: out.copy_(x.T), lambda torch, x, out: torch.mul(x.T, 1, out=out))
    return Case([Launch(transpose, (n, n), (x, out))], out, torch=[Call(form, (x, out)) for form in forms])


@lw.kernel
def gelu(x, out):
    i, j = lw.global_id()
    out[i, j] = 0.5 * x[i, j] * (1 + math.erf(x[i, j] * math.sqrt(0.5)))


def gelu_case(n: int) -> Case:
    x, out = floats(0, (n, n), -3, 3), np.zeros((n, n), np.float32)
    twin = Call(lambda torch, x, out: torch.ops.aten.gelu.out(x, out=out), (x, out))
    return Case([Launch(gelu, (n, n), (x, out))], out, torch=[twin], tolerance=1e-5)


@lw.kernel
def blur(image, weights, out):
    y, x = lw.global_id()
    total = 0.0
    for j in range(WINDOW):
        for i in range(WINDOW):
            total += weights[j, i] * image[y + j, x + i]
    out[y, x] = total


def convolved(torch, image, weights):
    return torch.conv2d(image[None, None], weights[None, None])[0, 0]


def convolved_in_strips(torch, image, weights):
    """Each strip is a channel, since PyTorch's convolutions are tuned for many."""
    side = len(image) - WINDOW + 1
    count = math.gcd(side, 16)
    strips = image.unfold(0, side // count + WINDOW - 1, side // count).transpose(1, 2)
    return torch.conv2d(strips[None], weights.expand(count, 1, -1, -1), groups=count).view(side, side)


def shifted_and_added(torch, image, weights, out):
    out.zero_()
    for j, i in np.ndindex(WINDOW, WINDOW):
        out.add_(image[j : j + len(out), i : i + len(out)], alpha=weights[j][i])
    return out


def blur_case(n: int) -> Case:
    image, weights, out = floats(0, (n + WINDOW - 1,) * 2), floats(1, (WINDOW, WINDOW)), np.zeros((n, n), np.float32)
    twins = [Call(form, (image, weights)) for form in (convolved, convolved_in_strips)]
    twins.append(Call(shifted_and_added, (image, weights.tolist(), out)))
    return Case([Launch(blur, (n, n), (image, weights, out))], out, torch=twins, tolerance=1e-5)


@lw.kernel
def distances(a, b, out):
    i, j = lw.global_id()
    total = 0.0
    for k in range(a.shape[1]):
        difference = a[i, k] - b[j, k]
        total += difference * difference
    out[i, j] = math.sqrt(total)


def distances_case(n: int) -> Case:
    a, b, out = floats(0, (n, 64)), floats(1, (n, 64)), np.zeros((n, n), np.float32)
    twin = Call(lambda torch, a, b: torch.cdist(a, b), (a, b))
    return Case([Launch(distances, (n, n), (a, b, out))], out, torch=[twin], tolerance=1e-4)


@lw.kernel
def small_products(a, b, out):
    n = lw.global_id(0)
    for i in range(4):
        for j in range(4):
            total = 0.0
            for k in range(4):
                total += a[n, i, k] * b[n, k, j]
            out[n, i, j] = total


def small_products_case(n: int, kernel=small_products) -> Case:
    shape = (n * n // 16, 4, 4)
    arrays = floats(0, shape), floats(1, shape), np.zeros(shape, np.float32)
    forms = (
        lambda torch, a, b, out: torch.bmm(a, b, out=out),
        lambda torch, a, b, out: torch.sum(a[:, :, :, None] * b[:, None], 2, out=out),
    )
    twins = [Call(form, arrays) for form in forms]
    return Case([Launch(kernel, shape[:1], arrays)], arrays[-1], torch=twins, tolerance=1e-5)
