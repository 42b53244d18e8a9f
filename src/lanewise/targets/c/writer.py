"""Lines of C, with indentation, `#line` directives and identifiers that are safe whatever the user's names are."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from lanewise.ir import Site

_LONGEST_NAME = 40
_LONGEST_LINE = 120
_PLAIN_IN_STRINGS = re.compile(rb"[\w /.:<>+-]")


def identifier(name: str) -> str:
    """`name` in ASCII letters, digits and single underscores; it may be empty, or start with a digit."""
    letters = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    spelled = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):x}", letters)
    return "_".join(re.findall(r"[A-Za-z0-9]+", spelled[:_LONGEST_NAME]))


def string_literal(text: str) -> str:
    encoded = (bytes([byte]) for byte in text.encode(errors="backslashreplace"))
    return '"' + "".join(b.decode() if _PLAIN_IN_STRINGS.match(b) else f"\\{b[0]:03o}" for b in encoded) + '"'


class Names:
    """A user's name gets a number, as in `int_1`, which no keyword, builtin or name of the printer's own ends with."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def fresh(self, name: str = "") -> str:
        stem = identifier(name)
        # Macros such as M_PI_2 and CL_VERSION_1_2 do end with a number.
        if stem[:1].isdigit() or re.match(r"[A-Z]+_|cl_", stem):
            stem = f"v_{stem}"
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem]}" if stem else f"t{self._counts[stem]}"


@dataclass
class _Line:
    depth: int
    text: str
    site: Site | None
    type: str = ""
    """Set if the line declares a variable. The text is then `name = value;`, or only names."""

    @property
    def place(self) -> tuple[str, int] | None:
        return (self.site.filename, self.site.lineno) if self.site else None


def _take_declarations(lines: list[_Line], depth: int) -> list[_Line]:
    names: dict[str, list[str]] = {}
    for line in lines:
        if line.type:
            names.setdefault(line.type, []).append(line.text.rstrip(";").partition(" =")[0])
            line.type, line.text = "", line.text if "=" in line.text else ""
    return [_Line(depth, f"{', '.join(declared)};", None, type) for type, declared in names.items()]


class Writer:
    def __init__(self) -> None:
        self.site: Site | None = None
        self._lines: list[_Line] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self._lines.append(_Line(self._depth, text, self.site))

    def note(self, text: str) -> None:
        """A line that makes no code, and so needs no source position."""
        self._lines.append(_Line(self._depth, text, None))

    def declare(self, type: str, name: str) -> None:
        self._lines.append(_Line(self._depth, f"{name};", None, type))

    def define(self, type: str, name: str, value: str) -> None:
        self._lines.append(_Line(self._depth, f"{name} = {value};", self.site, type))

    @contextlib.contextmanager
    def braces(self, head: str) -> Iterator[None]:
        if head == "else":
            self._lines[-1].text = "} else {"
        else:
            self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.note("}")

    @contextlib.contextmanager
    def ending_at(self, label: str) -> Iterator[None]:
        """Lines that a `goto` may leave. C++ allows no jump past an initialiser, so variables are declared first."""
        start = len(self._lines)
        yield
        skipped = [line for line in self._lines[start:] if line.depth == self._depth]
        self._lines[start:start] = _take_declarations(skipped, self._depth)
        self.note(f"{label}:;")

    def take_declarations(self, divider: str) -> list[str]:
        """Declarations of all variables, which the lines then only assign.

        Those on both sides of a `divider` are volatile: as registers, each would cost a compiler a copy at every jump.
        """
        parts = "\n".join(line.text for line in self._lines).split(divider)
        spread = Counter(word for part in parts for word in set(re.findall(r"\w+", part)))
        return [
            f"{'volatile ' * (spread[name] > 1)}{line.type} {name};"
            for line in _take_declarations(self._lines, 0)
            for name in re.findall(r"\w+", line.text)
        ]

    def _packed(self) -> list[_Line]:
        """Simple statements from one line of Python share a line where they fit, since each line takes a directive."""
        packed: list[_Line] = []
        for line in (line for line in self._lines if line.text):
            text = f"{line.type} {line.text}".lstrip()
            last = packed[-1] if packed else None
            if last and last.depth == line.depth and last.place == line.place and last.text[-1] == text[-1] == ";":
                if line.site and 4 * line.depth + len(last.text) + len(text) < _LONGEST_LINE:
                    last.text += f" {text}"
                    continue
            packed.append(_Line(line.depth, text, line.site))
        return packed

    def text(self) -> str:
        output = []
        filename, lineno = None, 0
        for line in self._packed():
            if line.site and line.place != (filename, lineno):
                file = "" if line.site.filename == filename else f" {string_literal(line.site.filename)}"
                filename, lineno = line.site.filename, line.site.lineno
                output.append(f"#line {max(lineno, 1)}{file}")
            output.append("    " * line.depth + line.text)
            lineno += 1
        return "\n".join(output)
