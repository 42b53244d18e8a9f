"""`match`, lists, dicts, enums, unset variables and any exception do what CPython does."""

import builtins
import dataclasses
import enum
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from conformance.support import RAGGED, assert_table, fault_of, line_of, random_values, tabulate

import lanewise as lw

ROWS, COUNTS = random_values(np.int64, (RAGGED, 4), -3, 4), random_values(np.int64, RAGGED, 0, 7, seed=1)


class Op(enum.IntEnum):
    ADD = 0
    NEGATE = 1
    STOP = 2


class Edge(enum.Enum):
    WRAP = "wrap"
    CLAMP = "clamp"


class Point(NamedTuple):
    x: int
    y: int


SETTINGS = {"gain": 3, "edge": Edge.WRAP, "taps": [1, 2, 1], "limits": {"low": -1, "high": 2}}
COSTS, MOVES = {0: 5, 2: 7, Op.NEGATE: 11}, {(0, 1): Point(2, 3), (1, 1): Point(4, 5)}
PRIMES = [2, 3, 5, 7]


def on_numbers(row, k):
    total = 0
    for value in row:
        match value + k:
            case 0 | 1:
                continue
            case -1:
                break
            case 3 if k > 2:
                total += 10
            case other if other % 2:
                total += other * 100
    match Op(k % 3):
        case Op.ADD:
            return total, row[0] + row[1]
        case Op.NEGATE:
            return total, -row[0]
    return total, 0


def on_tuples(row, k):
    match row[0], row[1], k > 3:
        case 0, 0, _:
            first = 1
        case (0, y, _) | (y, 0, _):
            first = 10 * y
        case x, *rest if x < 0:
            first = x + len(rest)
        case _:
            first = 7
    match Point(row[2], row[3]):
        case Point(x=0, y=y) | Point(1, y):
            second = y
        case Point() as point:
            second = point.x * 10
    match SETTINGS["edge"], "abc", None:
        case Edge.CLAMP, _, _:
            third = {k}
        case Edge.WRAP, str(), None:
            third = k % 4
    return first, second, third


def lists(row, k):
    pair = [k, k + 1] if k % 2 else [row[0], 0]
    longer = pair + [1] * 2
    return *row[[k % 4, 0]], sum(longer[1:]), pair == [k, k + 1], pair == (k, k + 1), 3 in pair, PRIMES[k % 4]


def scaled(value, gain=1, **others):
    return value * gain + len(others)


def dicts(row, k):
    own = {"gain": k, **SETTINGS["limits"]}
    squares = {j: row[j] ** 2 for j in range(3)}
    return (
        scaled(row[0], **own),
        sum(tap * value for tap, value in zip(SETTINGS["taps"], row, strict=False)),
        SETTINGS.get("absent", 4) + ("gain" in SETTINGS) + len(SETTINGS),
        COSTS[k % 3],
        COSTS.get(row[0], -1) + (k in COSTS),
        MOVES[k % 2, 1].y,
        squares[k % 3],
        sum(key * cost for key, cost in COSTS.items()),
        Edge("clamp") is Edge.CLAMP and Edge["WRAP"].value == "wrap",
        sum(member.value for member in Op) + len(Op),
        k in {1, 5},
    )


def set_on_some_paths(row, k):
    if k > 2:
        large = k * row[0]
    for value in row[:k]:
        if value:
            last = value
    return large if k > 2 else 0, last if row[:k].any() else 0, k and (twice := 2 * k) and twice


@pytest.mark.parametrize("case", [on_numbers, on_tuples, lists, dicts, set_on_some_paths])
def test_as_in_python(device, case):
    assert_table(device, case, ROWS, COUNTS)


def test_a_change_to_a_dict_or_a_list_takes_effect_at_the_next_launch(backend_device):
    options, table, taps = {"gain": 2, "inner": {"shift": 1}}, {0: 1}, [1, [2]]

    def read(k):
        return options["gain"] + options["inner"]["shift"] + options.get("more", 0), table.get(k, 0), taps[1][-1]

    def results():
        return tabulate(backend_device, read, np.ones(1, int), width=3, dtype=int)[0].tolist()

    assert results() == [3, 0, 2]
    options["inner"]["shift"] = 5
    assert results() == [7, 0, 2]
    options["more"] = 10
    assert results() == [17, 0, 2]
    table[1] = 4
    assert results() == [17, 4, 2]
    taps[1].append(9)
    assert results() == [17, 4, 9]
    del options["gain"]
    with pytest.raises(lw.CompileError, match="no key 'gain'"):
        results()


class DivergedError(ArithmeticError):
    def __init__(self, step, *, state):
        super().__init__(f"diverged at step {step}")
        self.step, self.state = step, state


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    code: int


@lw.kernel
def failing(x, way):
    i = lw.global_id(0)
    if way == 0 and i == 2:
        raise DivergedError(i, state=(x[i], [i, "é"]))
    if way == 1 and i == 2:
        raise np.linalg.LinAlgError(f"{x[i]:.2f} at {i}") from None
    if way == 2 and i == 2:
        raise FrozenError(i)
    if way == 3 and i == 2:
        raise OSError(2, f"block {i}")
    if way == 4 and i == 2:
        raise NotImplementedError
    if way != 5 or i != 2:
        sometimes = x[i]
    x[i] = sometimes + COSTS[(way == 6) * (i == 2) * 9] + Op((way == 7) * (i == 2) * 8)


def test_any_exception(backend_device):
    def fault(kind, way):
        error = fault_of(kind, failing, 4, np.full(4, 0.5, np.float32), way, device=backend_device)
        assert error.global_id == (2,)
        return error

    error = fault(DivergedError, 0)
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert isinstance(copy, DivergedError) and str(copy).startswith("diverged at step 2 (work-item 2)")
        assert (copy.step, copy.state, copy.lineno) == (2, (0.5, [2, "é"]), line_of(failing, "raise Diverged"))
    assert str(fault(np.linalg.LinAlgError, 1)).startswith("0.50 at 2 ")
    assert fault(FrozenError, 2).code == 2
    assert fault(FileNotFoundError, 3).errno == 2
    assert str(fault(NotImplementedError, 4)).startswith("the kernel raised NotImplementedError")
    assert "sometimes" in str(fault(UnboundLocalError, 5))
    assert "9" in str(fault(KeyError, 6))
    assert "8 is not a valid Op" in str(fault(ValueError, 7))


def test_every_built_in_exception(backend_device):
    classes = {kind for kind in vars(builtins).values() if isinstance(kind, type) and issubclass(kind, Exception)}
    need_more = {UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError, ExceptionGroup}
    kinds = tuple(sorted(classes - need_more, key=lambda kind: kind.__name__))
    branches = "".join(f"    if way == {way}:\n        raise KINDS[{way}]('no')\n" for way in range(len(kinds)))
    kernel = lw.kernel(lw.define(f"def fail(way):\n{branches}", {"KINDS": kinds})["fail"])
    for way, kind in enumerate(kinds):
        with pytest.raises(lw.KernelError, match=r"no \(work-item 0") as caught:
            lw.launch(kernel, 1, way, device=backend_device)
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), kind)


def test_cached_code_raises_the_class_of_its_own_kernel():
    for number in range(2):
        kind = type("LocalError", (Exception,), {})

        def fail(x, kind=kind, note=(number,)):
            raise kind(note)

        assert f"({number},)" in str(fault_of(kind, lw.kernel(fail), 1, np.zeros(1)))
