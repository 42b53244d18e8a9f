"""Atomic operations: the dialect's own where it has one, else a loop around compare-and-exchange."""

from collections.abc import Sequence

from lanewise.ir import F32, Space, Type

from .expressions import Expressions, c_type, word_type

_UPDATES = {
    "add": "old + v",
    "min": "v < old ? v : old",
    "max": "v > old ? v : old",
    "and": "old & v",
    "or": "old | v",
    "xor": "old ^ v",
}

_LARGE_ADDEND = 2.0**-100
"""CUDA's float32 atomic add flushes subnormals to zero. From this size of addend on, that cannot change the sum."""


def atomic(expressions: Expressions, kind: str, type: Type, space: Space, pointer: str, values: Sequence[str]) -> str:
    """An expression that gives the old value."""
    dialect = expressions.dialect
    qualifier = dialect.spaces[space]
    word = word_type(type)
    kind = "exchange" if kind == "store" else kind
    if kind == "load":
        return f"*(volatile {qualifier}{c_type(type)}*)({pointer})"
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
