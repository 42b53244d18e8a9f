"""Random nests of branches and loops around barriers and shuffles, some of them mismatched, against `debug`.

LANEWISE_TEST_NESTS sets how many there are.
"""

import os
import random
import runpy

import numpy as np
import pytest

import lanewise as lw
from lanewise.targets.c import planning, stacking

ITEMS, GROUP = 96, 48
SCOPES = ("group", "sub_group", "item")
HEAD = f"""
import lanewise as lw

@lw.kernel(sub_group_size=8)
def nest(numbers, zeros, out):
    i, me = lw.global_id(0), lw.local_id(0)
    cells = lw.local_array({GROUP}, out.dtype)
    v = out[i]
"""


class Nest:
    """A statement's `scope` names the items that are sure to reach it together."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.may_mismatch = seed % 3 == 2
        self.is_plain = seed % 3 == 1
        """It has no shuffles and needs no votes, so that a GPU's thread can take several items."""

    def number(self, scope):
        places = {"group": ["lw.group_id(0)"], "sub_group": ["i // 8"], "item": ["i"]}
        places["group"] += [] if self.is_plain else ["lw.group_id(0) + zeros[i]"]
        return f"numbers[{self.random.choice(places[scope])} + {self.random.randrange(50)}]"

    def block(self, scope, depth):
        return [f"    {line}" for _ in range(self.random.randint(1, 3)) for line in self.statement(scope, depth)]

    def statement(self, scope, depth):
        kind = self.random.choice(["sum", "meet", "meet"] + ["if", "if", "for"] * (depth < 3))
        inner = self.random.choice([scope, scope, *SCOPES[SCOPES.index(scope) :]])
        if kind == "if":
            otherwise = ["else:", *self.block(inner, depth + 1)] * self.random.randrange(2)
            return [f"if {self.number(inner)} & 1:", *self.block(inner, depth + 1), *otherwise]
        if kind == "for":
            leave = f"    if ({self.number(inner)} + k{depth}) & 3 == 0: {self.random.choice(['break', 'continue'])}"
            rest = [leave, *self.block(inner, depth + 1)] * self.random.randrange(2)
            return [f"for k{depth} in range({self.number(inner)} & 3):", *self.block(inner, depth + 1), *rest]
        if self.may_mismatch and self.random.random() < 0.15:
            scope = self.random.choice(SCOPES[:2])
        if kind == "sum" or scope == "item" or (self.is_plain and scope != "group"):
            return [f"v = 7 * v + numbers[v & 63 | {self.number('item')} & 64]"]
        if scope == "sub_group" or (self.random.random() < 0.3 and not self.is_plain):
            return [f"v = 5 * v + lw.sub_group.shuffle_xor(v, {self.random.randrange(1, 8)})"]
        return ["cells[me] = v", "lw.barrier()", f"v = 3 * v + cells[(me + 11) % {GROUP}]", "lw.barrier()"]

    def source(self):
        return HEAD + "\n".join([*self.block("group", 0), "    out[i] = v + lw.sub_group.lane()", ""])


def outcome(kernel, device):
    numbers = np.random.default_rng(0).integers(0, 100, 200, np.int32)
    out = np.arange(ITEMS, dtype=np.int32)
    try:
        lw.launch(kernel, ITEMS, numbers, np.zeros_like(out), out, group_size=GROUP, device=device)
    except lw.BarrierError:
        return "mismatch"
    return out.tolist()


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("seed", range(int(os.environ.get("LANEWISE_TEST_NESTS", 6))))
def test_a_nest_agrees_with_debug(compiled_device, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(planning, "THREADS_FOR_EACH_UNIT", 0)
    monkeypatch.setattr(stacking, "_FEWEST_THREADS", 1)
    path = tmp_path / "nest.py"
    path.write_text(Nest(seed).source())
    kernel = runpy.run_path(str(path))["nest"]
    assert outcome(kernel, compiled_device) == outcome(kernel, "debug"), path.read_text()
