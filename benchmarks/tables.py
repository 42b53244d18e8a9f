"""Tables as Markdown, which reads well in a terminal and goes into the docs as it is."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    print(title, flush=True)
    Console(width=200).print(table)
