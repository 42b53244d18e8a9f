"""Moves code into functions of its own: what a long kernel repeats, and stretches of one that has many branches.

LLVM's time grows with the square of the branches and calls in one function.
"""

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence

from lanewise.ir import BOOL, Op
from lanewise.ir.operations import ORDERS
from lanewise.transforms.items.retries import is_retry

from .gang import Gang

Typed = tuple[str, str]
"""An LLVM type, and a value of it."""


def call_outlined(
    caller: Gang,
    key: Hashable,
    args: Sequence[Typed],
    types: Sequence[str],
    write: Callable[..., Sequence[str] | None],
    may_stop: bool = False,
) -> list[str]:
    """The results of `write(gang, *args)`, which have `types`, under the caller's mask. It runs once for each `key`."""
    asm, frame = caller.asm, caller.frame
    results = f"{{{', '.join([*types, *['i1'] * may_stop])}}}"
    if caller.mask is not None:
        args = [*args, ("i64", caller.bits(caller.mask))]
    key = key, caller.width, results, *(type for type, _ in args)
    if key not in frame.outlined:
        gang, names = copy.copy(caller), [f"%argument{number}" for number in range(len(args))]
        parameters = [f"{type} {name}" for (type, _), name in zip(args, names, strict=True)]
        gang.frame = inner = frame.nested(f"{results} {{{', '.join([*(f'{t} poison' for t in types), 'i1 true'])}}}")
        gang.asm, gang.texts, gang.cache, gang.occupied = inner.asm, {}, {}, None
        if caller.mask is not None:
            bits = names.pop() if gang.width == 64 else gang.asm.let(f"trunc i64 {names.pop()} to i{gang.width}")
            gang.mask = gang.asm.let(f"bitcast i{gang.width} {bits} to {gang.vector_of(BOOL)}")
        packed = "zeroinitializer"
        for index, (type, value) in enumerate(zip(types, write(gang, *names) or (), strict=True)):
            packed = gang.asm.let(f"insertvalue {results} {packed}, {type} {value}, {index}")
        gang.asm.do(f"ret {results} {packed}")
        name, borrowed = f"@outlined{len(frame.declarations)}", inner.borrowed(may_stop)
        parameters += [parameter for parameter, _ in borrowed]
        header = f"internal {frame.convention} {results} {name}({', '.join(parameters)}) {frame.attributes}"
        frame.declarations[name] = gang.asm.define(header)
        frame.outlined[key] = name, [f"ptr {pointer}" for _, pointer in borrowed]
    name, pointers = frame.outlined[key]
    packed = asm.let(f"call {frame.convention} {results} {name}({', '.join([*map(' '.join, args), *pointers])})")
    if may_stop:
        frame.stop_if(asm.let(f"extractvalue {results} {packed}, {len(types)}"))
    return [asm.let(f"extractvalue {results} {packed}, {index}") for index in range(len(types))]


def stretches(ops: Sequence[Op], joints: Callable[[Op], int], most: int) -> Iterator[tuple[list[Op], bool]]:
    """Cuts a block's operations up at `most` joints, and says of each stretch whether it is to be a function."""
    stretch: list[Op] = []
    total = 0
    for op in ops:
        own = sum(map(joints, op.walk()))
        # An atomic may use a tally, which belongs to the outermost function, and a retry jumps within that.
        stays = own > most or op.code == "break_if" or any(inner.has(ORDERS) or is_retry(inner) for inner in op.walk())
        if stays or total + own > most:
            yield stretch, total > most // 4
            stretch, total = [], 0
        if stays:
            yield [op], False
        else:
            stretch.append(op)
            total += own
    yield stretch, total > most // 4 and len(stretch) < len(ops)
