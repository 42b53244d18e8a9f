"""Times objects and structured arrays as arguments, against plain arrays: python -m benchmarks.arguments"""

from collections.abc import Callable, Iterator

import numpy as np
import typer

import lanewise as lw
from benchmarks.calls import Contender, Row, measure, print_calls

FEW = 64
FIELDS = [("x", "f4"), ("v", "f4"), ("force", "f4"), ("mass", "f4"), ("age", "f4")]
LAYOUTS = {"aligned": np.dtype(FIELDS), "packed": np.dtype([("alive", "?"), *FIELDS])}
DT = 1e-3

Place = Callable[[np.ndarray], np.ndarray | lw.Array]


@lw.kernel
def step_arrays(x, v, force, mass, age, dt):
    i = lw.global_id(0)
    v[i] += force[i] / mass[i] * dt
    x[i] += v[i] * dt
    age[i] += dt


@lw.kernel
def step_records(p, dt):
    one = p[lw.global_id(0)]
    one["v"] += one["force"] / one["mass"] * dt
    one["x"] += one["v"] * dt
    one["age"] += dt


class Particles:
    def __init__(self, count: int, place: Place) -> None:
        self.x, self.v, self.force, self.mass, self.age = (place(np.ones(count, np.float32)) for _ in range(5))
        self.dt = DT

    @lw.kernel
    def step(self):
        i = lw.global_id(0)
        self.v[i] += self.force[i] / self.mass[i] * self.dt
        self.x[i] += self.v[i] * self.dt
        self.age[i] += self.dt


def method_row(title: str, place: Place) -> Row:
    body = Particles(FEW, place)
    x, v, force, mass, age = body.x, body.v, body.force, body.mass, body.age
    plain = Contender("plain arguments", lambda: lw.launch(step_arrays, FEW, x, v, force, mass, age, DT))
    return title, Contender("", lambda: lw.launch(body.step, FEW)), plain, 2


def fields_row(title: str, records: np.ndarray | lw.Array, goal: float | None) -> Row:
    count, views = len(records), [records[name] for name, _ in FIELDS]
    strided = Contender("strided views", lambda: lw.launch(step_arrays, count, *views, DT))
    return f"{title}, {count:,}", Contender("", lambda: lw.launch(step_records, count, records, DT)), strided, goal


def rows(device: str, count: int) -> Iterator[Row]:
    places: dict[str, Place] = {"NumPy": np.asarray} if device == "cpu" else {}
    places["lw.Array"] = lambda array: lw.asarray(array, device=device, copy=True)
    for kind, place in places.items():
        yield method_row(f"A method with five arrays ({kind})", place)
        yield fields_row(f"Fields of aligned records ({kind})", place(np.ones(FEW, LAYOUTS["aligned"])), None)
    for layout, dtype in LAYOUTS.items():
        yield fields_row(f"Fields of {layout} records", places["lw.Array"](np.ones(count, dtype)), 1)


def main(device: str = "cpu", count: int = 1 << 22, repeats: int = 15) -> None:
    found = [(title, b.name, *measure(a, b, repeats), goal) for title, a, b, goal in rows(device, count)]
    print_calls(f"Blocking launches on {lw.device(device).name}; best of {repeats}", found)


if __name__ == "__main__":
    typer.run(main)
