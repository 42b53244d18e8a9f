"""The proofs about updates, against brute force over the items of random kernels."""

import collections
import itertools
import random

import numpy as np
import testing_devices
from passes.test_updates import kernel_of

from lanewise.analysis.speculation import Specialiser
from lanewise.transforms.options import Options
from lanewise.transforms.pipeline import COMMON, Abilities, Draft, run

CELLS, SIDE = 4000, 64


def index(rng, names, depth=2):
    if not depth or rng.random() < 0.25:
        return rng.choice(names)
    a, b, fixed = index(rng, names, depth - 1), index(rng, names, depth - 1), rng.choice(["w", "n", "2", "3", "4", "1"])
    forms = [f"({a} * {fixed} + {b})"] * 3 + [f"({a} {symbol} {fixed})" for symbol in ("+", "*", "//", "%", "^")]
    forms += [f"max({a}, {b})", f"({a} if {rng.choice(names)} > 3 else {b})"]
    return rng.choice([*forms, f"({a} + {b})", f"(n - {a})", f"min({a}, {fixed})", f"keys[{rng.choice(names)}]", fixed])


def random_body(rng, ids):
    lines = []
    for _ in range(rng.choice([1, 1, 2])):
        names, indent = list(ids), ""
        if rng.random() < 0.4:
            start, more = index(rng, ids, 1), rng.choice(["w", "2", "n", "w + 1"])
            shares = f"i * {more} // 3, (i + {rng.choice([1, 1, 2])}) * {more} // {rng.choice([3, 3, 2])}"
            bounds = [more, f"{start}, {start} + {more}", f"i * w, i * w + {more}", f"{start}, 30, {more}", shares]
            lines += [
                "t = i * w",
                f"for k in range({rng.choice([*bounds, f'i * w + {more}, i * w, -1'])}):",
                "    t += 1",
            ]
            names, indent = [*names, "k", "k", "t"], "    "
        if rng.random() < 0.3:
            test = index(rng, names, 1), rng.choice(["==", "==", "<"]), rng.choice([*names, "0", "1"])
            lines.append(f"{indent}if {' '.join(test)}:")
            indent += "    "
        flat, square = f"a[{index(rng, names)} + 100]", f"m[{index(rng, names, 1)} + 9, {index(rng, names, 1)} + 9]"
        target = rng.choice([flat, square])
        lines += [f"{indent}{target[:-1]} + {shift}] += 1" for shift in rng.sample(range(4), rng.choice([1, 1, 1, 3]))]
    return "\n".join(lines)


class Visits:
    """Stands for an array, and counts each item's updates of each element."""

    def __init__(self, length, counts, item):
        self.length, self.counts, self.item = length, counts, item

    def __getitem__(self, place):
        if not all(0 <= part < self.length for part in np.atleast_1d(place)):
            raise IndexError
        return 0

    def __setitem__(self, place, _):
        self.counts[place][self.item] += 1


def visits(body, size, keys, w):
    counts, code = collections.defaultdict(collections.Counter), compile(body, "body", "exec")
    for item in itertools.product(*map(range, size)):
        arrays = {"a": Visits(CELLS, counts, item), "m": Visits(SIDE, counts, item), "keys": keys.tolist()}
        exec(code, {**dict(zip("ij", item, strict=False)), "n": size[0], "w": w, **arrays})
    return counts.values()


def is_accepted(assumptions, slots):
    def value(bound):
        return bound if isinstance(bound, int) else bound.constant + sum(f * of_atom(atom) for atom, f in bound.terms)

    def of_atom(atom):
        ways = {"slot": slots.__getitem__, "min": min, "max": max, "mul": int.__mul__}
        return ways.get(atom.code, lambda a, b: a // max(b, 1))(*map(value, atom.args))

    return all(value(guard) >= 0 for guard in assumptions.guards)


def check(folder, seed):
    """Gives whether all the updates became plain."""
    rng = random.Random(seed)
    ndim, keys = rng.choice([1, 1, 2]), np.random.default_rng(seed).integers(0, 6, 300)
    body = random_body(rng, "ij"[:ndim])
    launches = [(tuple(rng.randint(1, 7) for _ in range(ndim)), rng.randint(1, 7)) for _ in range(6)]
    kernel, arrays = kernel_of(folder, launches[0][0], body), (np.zeros(CELLS), np.zeros((SIDE, SIDE)), keys)
    calls = [testing_devices.call_of(kernel, size, *arrays, w) for size, w in launches]
    abilities = Abilities(True, frozenset(), 0)
    draft = Draft(calls[0].kernel.function, Specialiser().assume(calls[0].slots), abilities, Options())
    run(COMMON[: [name for name, _ in COMMON].index("updates") + 1], draft)
    kinds = {op.atomic.kind for op in draft.function.body.walk() if op.code == "atomic"}
    for (size, w), call in zip(launches, calls, strict=True):
        if is_accepted(draft.assumptions, call.slots):
            try:
                cells = visits(body, size, keys, w)
            except IndexError:
                continue
            assert kinds or all(len(items) == 1 for items in cells), (seed, body, size, w)
            if kinds == {"add"} and body.count("+=") == 1:
                assert all(len(items) > 1 or items.total() == 1 for items in cells), (seed, body, size, w)
    return not kinds


def test_no_proof_is_wrong(tmp_path_factory):
    plain = [check(tmp_path_factory.mktemp("kernel"), seed) for seed in range(200)]
    assert 30 < sum(plain) < 160
