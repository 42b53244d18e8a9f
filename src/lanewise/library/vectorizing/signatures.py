"""Reads a signature such as "(n),(n)->()", and matches its core dimensions with arrays' shapes."""

import re
from typing import NamedTuple

from lanewise.errors import LaunchError
from lanewise.runtime.memory.layout import Shape

Core = tuple[str, ...]
"""The names of an array's last axes. A number stands for that length."""

_LIST = r"\((?:\w+(?:,\w+)*)?\)(?:,\((?:\w+(?:,\w+)*)?\))*"


class Signature(NamedTuple):
    text: str
    inputs: tuple[Core, ...]
    results: tuple[Core, ...]

    @property
    def settles_results(self) -> bool:
        """Whether the inputs' shapes give those of the results."""
        known = {label for core in self.inputs for label in core}
        return all(label in known or label.isdecimal() for core in self.results for label in core)


def parse(text: object) -> Signature:
    found = re.fullmatch(f"({_LIST})->({_LIST})", re.sub(r"\s", "", text)) if isinstance(text, str) else None
    if found is None:
        raise LaunchError(
            f'signature={text!r} is not valid: name the core dimensions of each input and result, as in "(n),(n)->()".'
        )
    inputs, results = (
        tuple(tuple(re.findall(r"\w+", core)) for core in re.findall(r"\(.*?\)", side)) for side in found.groups()
    )
    return Signature(found.string, inputs, results)


def split(shape: Shape, core: Core, name: str, lengths: dict[str, int]) -> tuple[Shape, Shape]:
    """The axes that broadcast, and the core ones, whose lengths it adds to those that are known."""
    count = len(shape) - len(core)
    if count < 0:
        raise LaunchError(
            f"{name} has {len(shape)} dimension{'s' * (len(shape) != 1)}, which is too few for the core dimensions "
            f"({','.join(core)}): pass an array with at least {len(core)}."
        )
    for label, length in zip(core, shape[count:], strict=True):
        if length != (known := int(label) if label.isdecimal() else lengths.setdefault(label, length)):
            raise LaunchError(f"{name} has {length} for the core dimension {label}, which is {known}: make them agree.")
    return shape[:count], shape[count:]
