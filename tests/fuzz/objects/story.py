"""From a seed to a module, its launches and its changes; and the comparison of each launch with CPython."""

import collections
import linecache
import random
import threading
import warnings
from dataclasses import dataclass

import numpy as np

import lanewise as lw
from fuzz.objects.things import PRELUDE, Things

ITEMS = 2
LAUNCH, QUEUE = "# launch", "# queue a launch"

_MODULE = """
def build(closed):
    def value(given, constant, default, i):
        return {read}
    def kernel(out, given, constant: lw.Const, default={default}):
        i = lw.global_id(0)
        out[i] = value(given, constant, default, i)
    return value, kernel
{bindings}
value, function = build({closed})
kernel = lw.kernel(function)
"""
_PLACES = {
    "GLOBAL": ("GLOBAL", "GLOBAL = {}"),
    "given": ("GIVEN", "GIVEN = {}"),
    "constant": ("CONSTANT", "CONSTANT = {}"),
    "closed": ("value.__closure__[0].cell_contents", "value.__closure__[0].cell_contents = {}"),
    "default": ("function.__defaults__[0]", "function.__defaults__ = ({},)"),
}
"""For each name that the kernel may read: how the module reaches its object, and how it rebinds it."""


@dataclass
class Story:
    module: str
    steps: list[str]
    """Statements, and the launches between them."""
    passes_arrays: bool
    """A queued launch reads an array argument when it runs, so it cannot be held back past a change."""

    def __str__(self):
        return self.module + "\n".join(self.steps)


class DisagreementError(AssertionError):
    pass


def generate(seed):
    chance = random.Random(seed)
    things = Things(chance)
    thing = things.thing(chance.choice((0, 0, 1, 1, 1, 2, 2, 3)))
    places = chance.choices(list(_PLACES), (6, 3, 2, 2, 1), k=chance.choice((1, 1, 1, 2)))
    first = {place: thing.new() if place in places else "None" for place in _PLACES}
    read = " + ".join(f"float({thing.read(place)})" for place in places)
    bindings = "\n".join(f"{place.upper()} = {first[place]}" for place in ("GLOBAL", "given", "constant"))
    module = _MODULE.format(read=read, bindings=bindings, default=first["default"], closed=first["closed"])
    steps = [LAUNCH]
    for _ in range(4):
        place = chance.choice(places)
        path, rebinding = _PLACES[place]
        in_place = thing.changes(path)
        new = chance.choice((first[place], thing.new()))
        steps.append(chance.choice(in_place) if in_place and chance.random() < 0.7 else rebinding.format(new))
        if chance.random() < 0.15:  # As a kernel is that stands inside a function.
            closed = chance.choice((first["closed"], _PLACES["closed"][0]))
            steps.append(f"value, function = build({closed}); kernel = lw.kernel(function)")
        steps += chance.choice(([LAUNCH], [LAUNCH, LAUNCH], [QUEUE], [QUEUE], [QUEUE, LAUNCH]))
    passes_arrays = things.has_arrays and not {"given", "default"}.isdisjoint(places)
    return Story("\n".join(things.definitions) + module, steps, passes_arrays)


def check(story, device):
    """Counts the launches that "agreed" and were "refused". Raises `DisagreementError` at any other."""
    names, outcomes = {"__name__": "story"}, collections.Counter()
    _run(PRELUDE, names)
    _run(story.module, names)
    queue, gate, waiting = lw.Queue(device), threading.Event(), []

    def judge(place, expected, finish):
        try:
            found = finish().tolist()
        except (lw.CompileError, lw.LaunchError):
            outcomes["refused"] += 1
            return
        except lw.KernelError as error:
            found = error
        if found != expected and not (isinstance(found, Exception) and isinstance(expected, Exception)):
            raise DisagreementError(f"step {place} gives {found!r}, and CPython {expected!r}, in\n{story}")
        outcomes["agreed"] += 1

    def launch():
        lw.launch(names["kernel"], ITEMS, out := np.zeros(ITEMS), names["GIVEN"], names["CONSTANT"], device=device)
        return out

    def enqueue():
        out = lw.zeros(ITEMS, np.float64, device=device)
        event = queue.launch(names["kernel"], ITEMS, out, names["GIVEN"], names["CONSTANT"])
        return lambda: (event.wait(), out.to_numpy())[1]

    if not story.passes_arrays:
        queue.call(gate.wait)
    try:
        with warnings.catch_warnings(action="ignore"):
            for place, step in enumerate(story.steps):
                if step == LAUNCH:
                    judge(place, _in_cpython(names), launch)
                elif step == QUEUE:
                    expected = _in_cpython(names)
                    try:
                        waiting.append((place, expected, enqueue()))
                    except (lw.CompileError, lw.LaunchError):
                        outcomes["refused"] += 1
                    if story.passes_arrays and waiting:
                        judge(*waiting.pop())
                else:
                    _change(step, names)
    finally:
        gate.set()
    for entry in waiting:
        judge(*entry)
    return outcomes


def _in_cpython(names):
    given = names["GIVEN"], names["CONSTANT"], *names["function"].__defaults__
    try:
        return [names["value"](*given, i) for i in range(ITEMS)]
    except Exception as error:
        return error


def _change(statement, names):
    try:
        _run(statement, names)
    except (AttributeError, TypeError, ValueError):
        pass  # An earlier change took away what this one needs.


def _run(text, names):
    filename = f"<story {hash(text)}>"
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    exec(compile(text, filename, "exec"), names)
