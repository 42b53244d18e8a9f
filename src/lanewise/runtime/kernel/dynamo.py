"""Keeps work from the part of `torch.compile` that reads bytecode, in which objects are only make-believe."""

import sys
from collections.abc import Callable
from typing import Any


def is_dynamo_tracing() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def untraced(function: Callable[..., object], remedy: str) -> Any:
    """It breaks the graph. With `fullgraph=True` that raises instead, and shows the remedy."""
    sys.modules["torch"]._dynamo.graph_break(msg=remedy)
    return sys.modules["torch"].compiler.disable(function)
