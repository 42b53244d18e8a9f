"""Which updates are proved to need no atomic."""

import numpy as np
import pytest

import lanewise as lw

PLAIN = {
    "own": ((60,), None, "a[i] += 1"),
    "shifted and scaled": ((20,), None, "a[3 * i + 2] -= 1"),
    "reversed": ((60,), None, "a[n - 1 - i] += 1"),
    "a reversed view": ((30,), None, "a[::-2][i] += 1"),
    "an offset from memory": ((20,), None, "a[i + keys[3]] += 1"),
    "swapped axes": ((20, 30), None, "m[j, i] += 1"),
    "transposed": ((20, 30), None, "m.T[i, j] += 1"),
    "a row's view": ((20, 30), None, "row = m[i]; row[j] += 1"),
    "an axis of one": ((20, 1), None, "a[i] += 1"),
    "flattened": ((20, 30), None, "a[i * lw.global_size(1) + j] += 1"),
    "a wider pitch": ((20, 7), None, "a[i * w + j] += 1"),
    "divmod": ((60,), None, "q, r = divmod(i, w); m[q, r] += 1"),
    "divmod, swapped": ((60,), None, "m[i % 8, i // 8] += 1"),
    "divmod by hand": ((60,), None, "q = i // w; m[q, i - q * w] += 1"),
    "divmod twice": ((60,), None, "m[i // (w * 3), i // w % 3 + 3 * (i % w)] += 1"),
    "own row": ((20,), None, "for k in range(m.shape[1]): m[i, k] += 1"),
    "own column": ((20,), None, "for k in range(m.shape[0]): m[k, i] += 1"),
    "own row, by keys": ((20,), None, "for k in range(w): m[i, keys[i + k]] += 1"),
    "own column, by keys": ((20,), None, "m[keys[i], i] += 1; m[keys[i + 1], i] -= 1; m[2, i] += 1"),
    "a triangle": ((20,), None, "for k in range(i, n): m[i, k] += 1"),
    "a band": ((20,), None, "m[i, i + keys[i]] += 1"),
    "flat rows": ((20,), None, "for k in range(w): a[i * w + k] += 1"),
    "strips": ((20,), None, "for k in range(i * w, (i + 1) * w): a[k] += 1"),
    "clamped strips": ((20,), None, "for k in range(i * w, min(i * w + w, 170)): a[k] += 1"),
    "falling strips": ((20,), None, "for k in range(i * w + w - 1, i * w - 1, -1): a[k] += 1"),
    "a strip as a view": ((20,), None, "own = a[i * w : (i + 1) * w]\nfor k in range(len(own)): own[k] += 1"),
    "a second counter": ((20,), None, "k = i * w\nfor _ in range(w): a[k] += 1; k += 1"),
    "a strided view": ((20,), None, "own = a[i::n]\nfor k in range(len(own)): own[k] += 1"),
    "flat grid strides": ((4, 4), None, "for x in range(j, 20, lw.global_size(1)): a[i * 20 + x] += 1"),
    "a choice for the launch": ((20,), None, "a[i if w > 3 else n - 1 - i] += 1"),
    "a sub-group's leader": ((128,), 64, "if lw.sub_group.lane() == 0: a[i // 32] += 1"),
    "a sub-group's row": ((128,), 64, "for k in range(lw.sub_group.lane(), 40, 32): m[i // 32, k] += 1"),
    "groups of one sub-group": ((128,), 32, "if lw.sub_group.lane() == 0: a[i // 32] += 1"),
    "even shares": ((20,), None, "for k in range(i * len(a) // n, (i + 1) * len(a) // n): a[k] += 1"),
    "grid stride": ((20,), None, "for k in range(i, len(a), n): a[k] += 1"),
    "grid stride by while": ((20,), None, "k = i\nwhile k < len(a): a[k] += 1; k += n"),
    "group ids": ((64,), 16, "m[lw.group_id(0), lw.local_id(0)] += 1"),
    "a group's global id": ((64,), 16, "a[i] += 1; lw.barrier(); a[i] += 2"),
    "a linear id": ((8, 8), (4, 4), "m[lw.group_id(0) * 2 + lw.group_id(1), lw.local_linear_id()] += 1"),
    "a group's leader": ((64,), 16, "if lw.local_id(0) == 0: a[lw.group_id(0)] += 1"),
    "a linear leader": ((8, 8), (4, 4), "if lw.local_linear_id() == 0: m[lw.group_id(0), lw.group_id(1)] += 1"),
    "a group's strip": (
        (64,),
        16,
        "g = lw.group_id(0) * 50\nfor k in range(g + lw.local_id(0), g + 50, 16): a[k] += 1",
    ),
    "the first item": ((60,), None, "if i == 0: a[5] += 1"),
    "the last item": ((60,), None, "if i != n - 1: return\na[keys[0]] += 1"),
    "the first and each": ((60,), None, "a[i] += 1\nif i == 0: a[0] += 1"),
    "the diagonal": ((20, 20), None, "if i == j: a[i] += 1"),
    "even items": ((60,), None, "if i % 2 == 0: a[i // 2] += 1"),
    "a launch of one": ((1,), None, "for k in range(w): a[keys[k]] += 1"),
    "pairs": ((30,), None, "a[2 * i] += 1; a[2 * i + 1] -= 1"),
    "halves": ((30,), None, "a[i] += 1; a[i + n] += 1"),
    "columns": ((20,), None, "m[i, 0] += 1; m[i, 1] += 1\nfor k in range(w): m[i, k] += 1"),
    "rows": ((20,), None, "m[0, i] += 1; m[1, i] += 1"),
    "rotated": ((60,), None, "a[(i + w) % n] += 1"),
    "partners": ((64,), None, "a[i ^ 5] += 1"),
    "butterflies": ((36,), None, "k = i // w * 2 * w + i % w; a[k] += 1; a[k + w] -= 1"),
    "32-bit indexes": ((60,), None, "a[np.int32(i) * 2 + 1] += 1"),
}
CONTENDED = {
    "one cell": ((2,), None, "a[0] += 1"),
    "keys": ((60,), None, "a[keys[i]] += 1"),
    "one axis of two": ((20, 2), None, "a[i] += 1"),
    "diagonals": ((20, 20), None, "a[i + j] += 1"),
    "too narrow a pitch": ((20, 10), None, "a[i * w + j] += 1"),
    "halved": ((60,), None, "a[i // 2] += 1"),
    "wrapped": ((10,), None, "a[i % w] += 1"),
    "different divisors": ((60,), None, "m[i // w, i % 8] += 1"),
    "neighbours": ((60,), None, "a[i] += 1; a[i + 1] += 1"),
    "mirrored": ((60,), None, "a[i] += 1; a[n - 1 - i] += 1"),
    "symmetric": ((20, 20), None, "m[i, j] += 1; m[j, i] += 1"),
    "a window": ((20,), None, "for k in range(w): a[i + k] += 1"),
    "strips that touch": ((20,), None, "for k in range(i * w, (i + 1) * w + 1): a[k] += 1"),
    "shares that touch": ((20,), None, "for k in range(i * 90 // n, (i + 1) * 90 // n + 1): a[k] += 1"),
    "too short a stride": ((20,), None, "for k in range(i, len(a), n - 1): a[k] += 1"),
    "a second counter, too far": ((20,), None, "k = i * w\nfor _ in range(w + 1): a[k] += 1; k += 1"),
    "a last half pass": ((20,), None, "k, t = i * w, 0\nwhile True:\n a[k] += 1\n if t >= w: break\n k += 1; t += 1"),
    "leaders of two sub-groups": ((128,), 64, "if lw.sub_group.lane() == 0: a[i // 64] += 1"),
    "local ids": ((64,), 16, "a[lw.local_id(0)] += 1"),
    "leaders": ((64,), 16, "if lw.local_id(0) == 0: a[0] += 1"),
    "two first items": ((60,), None, "if i < 2: a[5] += 1"),
    "another's cell": ((60,), None, "a[i] += 1\nif i == 0: a[1] += 1"),
    "two single items": ((60,), None, "if i == 0: a[1] += 1\nif i == 1: a[1] += 1"),
    "a counter's test": ((20,), None, "for k in range(w):\n    if k + 1 == i: a[0] += 1"),
    "bytes that wrap": ((300,), None, "a[np.uint8(np.int64(i))] += 1"),
    "clamped": ((60,), None, "a[min(i, 58)] += 1"),
    "an offset of each": ((60,), None, "a[i + keys[i]] += 1"),
}


def kernel_of(folder, size, body):
    ids = "i, j = lw.global_id()" if len(size) == 2 else "i = lw.global_id(0)"
    lines = "".join(f"    {line}\n" for line in (ids, "n = lw.global_size(0)", *body.splitlines()))
    path = folder / "case.py"
    # Cases that differ only in size must not share a cached variant: one with atomics suits both.
    name = "case_" + "_".join(map(str, size))
    path.write_text(f"def {name}(a, m, keys, w):\n{lines}")
    names = {"lw": lw, "np": np, "__name__": "case"}
    exec(compile(path.read_text(), str(path), "exec"), names)
    return lw.kernel(names[name])


def arguments():
    keys = np.random.default_rng(0).integers(0, 9, 300)
    return np.zeros(700, np.int32), np.zeros((40, 40), np.int32), keys, 9


@pytest.mark.parametrize("name", [*PLAIN, *CONTENDED])
def test_an_atomic_only_where_items_meet(tmp_path, name):
    size, group, body = (PLAIN | CONTENDED)[name]
    explanation = lw.explain(kernel_of(tmp_path, size, body), size, *arguments(), group_size=group, device="cpu")
    assert ("other items may update the same element" in repr(explanation)) == (name in CONTENDED)
    assert ("atomic" in explanation.ir) == (name in CONTENDED)


def test_the_guard_turns_down_arrays_that_overlap():
    @lw.kernel
    def bump(a, b):
        i, j = lw.global_id()
        a[i, j] += 1
        b[i, j] += 1

    def is_atomic(a, b):
        return "atomic" in lw.explain(bump, a.shape, a, b, device="cpu").ir

    cells = np.zeros((40, 60), np.int32)
    windows = np.lib.stride_tricks.as_strided(cells, (40, 60), (4, 4))
    assert not is_atomic(cells, cells.copy())
    assert not is_atomic(cells, cells)
    assert not is_atomic(cells[:, ::2], cells[:, 1::2])
    assert not is_atomic(cells[:, :30], cells[:, 30:])
    assert is_atomic(cells[:, 1:], cells[:, :-1])
    assert is_atomic(windows, cells.copy())
