"""Atomic operations: the dialect's own where it has one, else a loop around compare-and-exchange."""

from collections.abc import Sequence

from lanewise.ir import F32, U32, Space, Type

from .expressions import Expressions, c_type, word_type

_UPDATES = {
    "add": "old + v",
    "min": "v < old ? v : old",
    "max": "v > old ? v : old",
    "and": "old & v",
    "or": "old | v",
    "xor": "old ^ v",
    "exchange": "v",
    "compare_exchange": "old == expected ? v : old",
}

_LARGE_ADDEND = 2.0**-100
"""CUDA's float32 atomic add flushes subnormals to zero. From this size of addend on, that cannot change the sum."""


def atomic(expressions: Expressions, kind: str, type: Type, space: Space, pointer: str, values: Sequence[str]) -> str:
    """An expression that gives the old value."""
    dialect = expressions.dialect
    qualifier = dialect.spaces[space]
    word = word_type(type)
    kind = {"store": "exchange", "add_in_order": "add"}.get(kind, kind)
    if kind == "load":
        return f"*(volatile {qualifier}{c_type(type)}*)({pointer})"
    if type.size < 4:
        return f"{_through_word(expressions, kind, type, space)}({', '.join([pointer, *values])})"
    builtin = dialect.atomics.get(f"{kind}.{type}")
    if builtin and type is not F32:
        return f"{builtin}({', '.join([pointer, *values])})"
    same_on_words = kind in ("exchange", "compare_exchange") or (type.is_integer and kind not in ("min", "max"))
    if same_on_words and (on_words := dialect.atomics.get(f"{kind}.{word}")):
        words = [f"({qualifier}{word}*)({pointer})", *(expressions.to_word(value, type) for value in values)]
        return expressions.from_word(f"{on_words}({', '.join(words)})", type)

    name = c_type(type)
    large = expressions.literal(F32, _LARGE_ADDEND)
    shortcut = [f"if ({expressions.builtin('abs', F32, 'v')} >= {large}) return {builtin}(cell, v);"] if builtin else []
    helper = expressions.helper(
        name,
        f"lw_atomic_{kind}_{type}_{space.value}",
        f"{qualifier}{name}* cell, {name} v",
        *shortcut,
        f"{word} seen = *(volatile {qualifier}{word}*)cell;",
        "for (;;) {",
        f"    {name} old = {expressions.from_word('seen', type)};",
        f"    {word} expected = seen, wanted = {expressions.to_word(_UPDATES[kind], type)};",
        "    if (wanted == expected) return old;",
        f"    seen = {dialect.atomics[f'compare_exchange.{word}']}(({qualifier}{word}*)cell, expected, wanted);",
        "    if (seen == expected) return old;",
        "}",
    )
    return f"{helper}({pointer}, {values[0]})"


def blind_sum(expressions: Expressions, type: Type, space: Space, pointer: str, value: str) -> str:
    """An `add` of floats whose old value is unused. A whole warp that has one cell makes a single atomic of it."""
    if not (across_warp := expressions.dialect.operations.get("sum_for_one_cell")):
        return atomic(expressions, "add", type, space, pointer, [value])
    name = c_type(type)
    add = f"{atomic(expressions, 'add', type, space, 'cell', ['v'])};"
    helper = expressions.helper(
        "void", f"lw_sum_{type}_{space.value}", f"{name}* cell, {name} v", *across_warp.splitlines(), add
    )
    return f"{helper}({pointer}, {value})"


def _through_word(expressions: Expressions, kind: str, type: Type, space: Space) -> str:
    """A helper for a cell of 8 or 16 bits, which swaps the whole word around it."""
    name, qualifier = c_type(type), expressions.dialect.spaces[space]
    swap = expressions.dialect.atomics[f"compare_exchange.{U32}"]
    return expressions.helper(
        name,
        f"lw_atomic_{kind}_{type}_{space.value}",
        f"{qualifier}{name}* cell, {f'{name} expected, ' * (kind == 'compare_exchange')}{name} v",
        f"u32 place = (u32)((size_t)cell & 3), shift = 8 * place, mask = {(1 << type.bits) - 1}u << shift;",
        f"{qualifier}u32* word = ({qualifier}u32*)(({qualifier}u8*)cell - place);",
        f"u32 seen = *(volatile {qualifier}u32*)word;",
        "for (;;) {",
        f"    {name} old = ({name})(seen >> shift);",
        f"    u32 before = seen, wanted = (seen & ~mask) | ((u32)({_UPDATES[kind]}) << shift & mask);",
        "    if (wanted == before) return old;",
        f"    seen = {swap}(word, before, wanted);",
        "    if (seen == before) return old;",
        "}",
    )
