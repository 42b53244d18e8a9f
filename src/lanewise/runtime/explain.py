"""`lw.explain`: a kernel's source, with notes on what the compiler made of each line."""

import ast
import functools
import html
import linecache
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Unpack, cast

from lanewise.drivers.base import GpuBackend
from lanewise.errors import Error
from lanewise.ir import Function, Site, show
from lanewise.language.tracking import TRACES, Rules, is_tracked
from lanewise.targets.call import Call

from .binding.path import preview
from .binding.sizes import Size
from .device import Device, DeviceChoice
from .kernel.definition import BoundKernel, Kernel
from .reducing import Library, Reducing, asks_to_reduce
from .tracebacks import hide_own_frames

if TYPE_CHECKING:  # It loads LLVM.
    from lanewise.drivers.host.device import CpuBackend

_NOTES_COLUMN = 80
"""Notes line up behind the longest line that has one, or here if that is longer."""


class _Line(NamedTuple):
    number: str
    text: str
    notes: str


class Explanation:
    """Print it, or leave it as a notebook cell's last value. `ir`, `source` and `assembly` are the stages as text."""

    def __init__(
        self, title: str, function: Function, notes: list[tuple[Site, str]], source: str, assembly: Callable[[], str]
    ) -> None:
        self._title = title
        self._function = function
        self._excerpts = list(_excerpts(function.site, notes))
        self._source = source
        self._assembly = functools.cache(assembly)
        self._following: list[Explanation] = []

    @property
    def ir(self) -> str:
        """Lanewise's own form of the kernel, after its passes."""
        return "\n".join(show(part._function) for part in (self, *self._following))

    @property
    def source(self) -> str:
        """What the device's compiler is given: LLVM IR, CUDA C or OpenCL C."""
        return "\n".join(part._source for part in (self, *self._following))

    @property
    def assembly(self) -> str:
        return "\n".join(part._assembly() for part in (self, *self._following))

    def __repr__(self) -> str:
        rows = [self._title]
        for filename, lines in self._excerpts:
            width = min(max((len(line.text) for line in lines if line.notes), default=0), _NOTES_COLUMN)
            rows += ["", filename]
            for number, text, notes in lines:
                rows.append(f"{number:>5}  {text:<{width}}  <- {notes}" if notes else f"{number:>5}  {text}".rstrip())
        return "\n\n".join(["\n".join(rows), *map(repr, self._following)])

    def _repr_html_(self) -> str:
        # Its colours are translucent or inherited, to suit light and dark notebooks alike.
        rows = []
        for filename, lines in self._excerpts:
            rows.append(_row(_cell(filename, "opacity:.6;padding-top:.7em", columns=3)))
            for number, text, notes in lines:
                tint = "background:rgba(66,133,244,.12);" if notes else ""
                code = f"{tint}font-family:monospace;white-space:pre"
                cells = _cell(number or " ", f"{code};opacity:.6;text-align:right"), _cell(text, code)
                rows.append(_row(*cells, _cell(notes, f"{tint}font-style:italic")))
        table = f'<table style="border-collapse:collapse;margin:0;table-layout:auto">{"".join(rows)}</table>'
        following = "".join(part._repr_html_() for part in self._following)
        return f"<div><strong>{html.escape(self._title)}</strong>{table}</div>{following}"


def _row(*cells: str) -> str:
    return f'<tr style="background:none">{"".join(cells)}</tr>'


def _cell(text: str, style: str, columns: int = 1) -> str:
    common = "border:0;padding:0 .6em;text-align:left;vertical-align:top"
    return f'<td colspan="{columns}" style="{common};{style}">{html.escape(text)}</td>'


def explain(
    kernel: Kernel | BoundKernel,
    size: Size,
    *args: object,
    group_size: Size | None = None,
    device: DeviceChoice = None,
    **keywords: Unpack[Reducing],
) -> Explanation:
    """Compiles a launch without running it, and gives the kernel's source with notes on how each line will run.

    With arguments that a gradient tracks, and without `reduce`, the kernels of the backward pass follow.
    """
    try:
        if asks_to_reduce(keywords):
            launch, home = Library.load_first_launch()(kernel, size, args, group_size, device, **keywords)
            return _explanation(*preview(*launch, home))
        launches = [(kernel, size, args)]
        if TRACES and is_tracked(args):
            launches += Rules.load().backward_launches(kernel, size, args, group_size, device)
        first, *rest = (_explanation(*preview(*launch, group_size, device)) for launch in launches)
        first._following = rest
        return first
    except Error as error:
        hide_own_frames(error)
        raise


def _explanation(device: Device, call: Call) -> Explanation:
    function = call.kernel.function
    title = f"{function.name} on {device.id} ({device.name})"
    backend = device._backend
    if isinstance(backend, GpuBackend):
        variant, assembly = backend.inspect(call)
        return Explanation(
            f"{title}: {variant.schedule}", variant.function, variant.notes(), variant.source, lambda: assembly
        )
    if device.backend == "cpu":
        from lanewise.drivers.host.program import inspect

        isa = cast("CpuBackend", backend).isa
        compiled = inspect(call, isa, backend.options)
        module = compiled.module
        title += f": {isa.name}, {module.schedule}"
        return Explanation(title, module.function, module.notes(), module.text, compiled.assembly)
    python = "".join(f"{line.text}\n" for _, lines in _excerpts(function.site, []) for line in lines)
    return Explanation(f"{title}: it runs as it is written", function, [], python, str)


def _excerpts(kernel_site: Site, notes: list[tuple[Site, str]]) -> Iterator[tuple[str, list[_Line]]]:
    """The kernel, then each function that has a note, file by file."""
    by_line: dict[tuple[str, int], dict[str, None]] = {(kernel_site.filename, kernel_site.lineno): {}}
    for site, note in notes:
        by_line.setdefault((site.filename, site.lineno), {})[note] = None
    spans_in = functools.cache(_function_spans)
    shown: list[tuple[str, range]] = []
    for filename, lineno in by_line:
        if not any(filename == other and lineno in span for other, span in shown):
            around = [span for span in spans_in(filename) if lineno in span]
            shown.append((filename, min(around, key=len, default=range(lineno, lineno + 1))))
    for filename in dict.fromkeys(filename for filename, _ in shown):
        lines: list[_Line] = []
        for span in (span for other, span in shown if other == filename):
            lines += [_Line("", "", "")] if lines else []
            for number in span:
                text = linecache.getline(filename, number).rstrip().expandtabs(4)
                lines.append(_Line(str(number), text, "; ".join(by_line.get((filename, number), ()))))
        yield filename, lines


def _function_spans(filename: str) -> list[range]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("".join(linecache.getlines(filename)))
    except SyntaxError:  # The file has been edited since the kernel was translated.
        return []
    return [
        range(min([node.lineno, *(part.lineno for part in node.decorator_list)]), (node.end_lineno or 0) + 1)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    ]
