"""The devices that tests and the fuzzer run on, by name: `cpu-avx2`, `debug`, `opencl:0`, `cuda:0`..."""

import contextlib
import functools
from unittest import mock

import lanewise as lw
from lanewise.runtime.binding import path
from lanewise.runtime.device import cpu_variant
from lanewise.runtime.kernel import definition
from lanewise.targets.c import planning
from lanewise.targets.cpu import isa
from lanewise.targets.cpu.planning import streaming
from lanewise.transforms.scalar import layout

BACKENDS = ("cpu", "debug", "opencl", "cuda")


def backend_of(name):
    return name.replace("-", ":").partition(":")[0]


@functools.cache
def names_in(backend):
    if backend == "cpu":
        return [f"cpu-{name}" for name in isa.available()]
    if backend == "debug":
        return ["debug"]
    return [device.id for device in lw.devices() if device.backend == backend]


def choose(choice=""):
    """The names that a comma-separated list of devices and back ends stands for; all of them if it is empty."""
    names = []
    for word in choice.split(",") if choice else BACKENDS:
        known = names_in(backend_of(word)) if backend_of(word) in BACKENDS else []
        matches = [name for name in known if word in (name, backend_of(name))]
        if choice and not matches:
            raise ValueError(f"there is no device {word!r} here; choose from {', '.join(choose())}")
        names += matches
    return list(dict.fromkeys(names))


def first_of_each_backend(names):
    firsts = {}
    for name in names:
        firsts.setdefault(backend_of(name), name)
    return list(firsts.values())


@functools.cache
def open_device(name):
    if backend_of(name) != "cpu":
        return lw.device(name)
    if name == names_in("cpu")[0]:
        return lw.device("cpu")
    return cpu_variant(name.removeprefix("cpu-"))


@contextlib.contextmanager
def compiled_as_if(size):
    """Gives a launch that CPython can follow the code that only a "large" or "huge" one gets."""
    with contextlib.ExitStack() as patches:
        if size != "small":
            patches.enter_context(mock.patch.object(definition, "_recent", {}))
            patches.enter_context(mock.patch.multiple(layout, _LARGE_LAUNCH=1, _LARGE_LAUNCH_WITH_LOOPS=1))
            patches.enter_context(mock.patch.multiple(planning, THREADS_FOR_EACH_UNIT=0))
        if size == "huge":
            patches.enter_context(mock.patch.multiple(streaming, _CACHE_BYTES=0, _FEWEST_ITEMS=1, _SHORTEST_ROW=0))
        yield


def call_of(kernel, size, *arguments, group_size=None):
    """What a back end would be given for a launch on the CPU."""
    return path.preview(kernel, size, arguments, group_size, "cpu")[1]


def count_bindings(monkeypatch):
    """A list that grows by one for each launch that no description matches."""
    launches, bind = [], path.bind_launch
    monkeypatch.setattr(path, "bind_launch", lambda kernel, inputs: launches.append(kernel) or bind(kernel, inputs))
    return launches
