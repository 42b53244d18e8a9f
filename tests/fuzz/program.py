"""A generated kernel with its arguments and launches. It prints as a module that `check` can run."""

import re
from dataclasses import dataclass, field

from fuzz.tree import Block

_IMPORTS = """\
import dataclasses
import enum
import functools
import itertools
import math
import operator
import typing

import numpy as np

import lanewise as lw
"""


@dataclass
class Array:
    """An array as kernels name it. An argument's shape grows to fit the indexes that are written for it."""

    name: str
    type: str
    shape: list[int]
    grows: bool = False
    beside: str | None = None
    """An output whose elements alternate with its own in memory."""

    def __str__(self):
        beside = f", beside={self.beside!r}" if self.beside else ""
        return f"data.array({self.name!r}, {self.type}, {tuple(self.shape)}{beside})"


@dataclass
class Output:
    """Each item has `channels` elements of its own here: `place` is their index, from ids, sizes and `c`."""

    name: str
    type: str
    shape: tuple[int, ...]
    place: str
    channels: int
    alias_of: str | None = None

    def element(self, channel, **ids):
        names = {"c": channel, **ids}
        return f"{self.name}[{re.sub(r'[a-z][0-9]?', lambda name: str(names.get(name[0], name[0])), self.place)}]"

    def __str__(self):
        if self.alias_of:
            return f"data.alias({self.alias_of!r}, {self.type})"
        return f"data.output({self.name!r}, {self.type}, {self.shape}, {self.place!r}, {self.channels})"


@dataclass
class Program:
    launches: list[tuple[tuple[int, ...], int]]
    """The size of each, and the seed of its data."""
    group_size: tuple[int, ...] | None
    options: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=dict)
    """By name, what prints as the expression that makes each argument."""
    definitions: dict = field(default_factory=dict)
    """By name, the tables, classes and helpers of the module."""
    body: Block = field(default_factory=lambda: Block([]))
    every_item_counts: bool = False
    """Items meet, through atomics or in groups, so the oracle cannot run a sample of them."""
    as_if: str = "small"
    """The size of launch that it is compiled for: see `testing_devices.compiled_as_if`."""
    hint: tuple[int, ...] | None = None
    """The `group_size` that a plain kernel is launched with."""
    settings: dict = field(default_factory=dict)
    """More names for the module, such as `KIND`, which chooses its check."""
    name: str = "kernel"
    favoured: tuple[str, ...] = ()
    """Schedules to force more often than the others."""

    def __str__(self):
        body = str(self.body)
        parameters = _used(self.parameters, body)
        arguments = "".join(f"        {self.parameters[name]},\n" for name in parameters)
        parts = [
            f"LAUNCHES = {self.launches}\nGROUP_SIZE = {self.group_size or self.hint}\nOPTIONS = {self.options}\n"
            f"EVERY_ITEM_COUNTS = {self.every_item_counts}\nAS_IF = {self.as_if!r}"
            + "".join(f"\n{name} = {value!r}" for name, value in self.settings.items()),
            *(str(self.definitions[name]) for name in _used(self.definitions, body + arguments)),
            f"def arguments(data):\n    return [\n{arguments}    ]",
            f"def {self.name}({', '.join(parameters)}):\n    " + body.replace("\n", "\n    "),
        ]
        return _IMPORTS + "\n" + "\n\n\n".join(parts) + "\n"


def _used(named, text):
    """The names that `text` needs, in their order. Each may need earlier ones."""
    words, used = set(re.findall(r"\w+", text)), []
    for name in reversed(named):
        if name in words:
            used.insert(0, name)
            words.update(re.findall(r"\w+", str(named[name])))
    return used
