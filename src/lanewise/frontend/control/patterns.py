"""The patterns of `match`. A value's class and length are constants, so only comparisons are left for run time."""

import ast
import enum
import operator
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.objects.attributes import attribute
from lanewise.frontend.objects.structure import class_member
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import operators
from lanewise.frontend.values.classes import Array, Term, Variables, describe, kind_of, sequence_items
from lanewise.frontend.values.iterables import Range, with_rest
from lanewise.frontend.values.operators import Condition, any_of, truth

from .expressions import evaluate
from .flow import choose

_Value = TypeVar("_Value")

_MATCH_THEMSELVES = (bool, float, int, list, str, tuple)
"""In `int(x)`, the pattern `x` is for the whole value."""


def matches(cx: Context, pattern: ast.pattern, subject: Term, captures: Variables) -> Condition:
    """Puts in `captures` what the names get if it matches."""
    cx.at(pattern)
    match pattern:
        case ast.MatchValue(value=value):
            wanted = evaluate(cx, value)
            if isinstance(value, ast.Attribute) and not isinstance(wanted, enum.Enum):
                cx.reads.special_methods.add("match")  # `debug` has no hook for it.
            return truth(cx, operators.compare(cx, operator.eq, subject, wanted))
        case ast.MatchSingleton(value=value):
            if value is not None and kind_of(subject) is np.bool_:
                raise Refusal(f"In Python a NumPy bool never matches `{value}`: match `bool(...)` of it.")
            return type(value) is cx.call(type, subject) and operators.identical(cx, subject, value)
        case ast.MatchAs(pattern=inner, name=name):
            captures.update({name: subject} if name else {})
            return inner is None or matches(cx, inner, subject, captures)
        case ast.MatchStar(name=name):
            captures.update({name: subject} if name else {})
            return True
        case ast.MatchOr(patterns=choices):
            return _any_matches(cx, choices, subject, captures)
        case ast.MatchSequence(patterns=parts):
            items = _items_for(parts, subject)
            return items is not None and _all_match(cx, zip(parts, items, strict=True), captures)
        case ast.MatchClass():
            return _is_instance(cx, pattern, subject, captures)
    raise Refusal("Kernels have no mapping patterns: match the values, as in `match d['a'], d['b']:`.")


def _items_for(parts: list[ast.pattern], subject: Term) -> tuple[Term, ...] | None:
    if type(subject) is Array:
        raise Refusal("In Python an array never matches a sequence pattern: match `tuple(...)` of it.")
    if isinstance(subject, Range | range):
        raise Refusal("A kernel cannot match the items of a range: match `tuple(...)` of it.")
    items = sequence_items(subject)
    star = next((place for place, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
    if items is None or (len(items) != len(parts) if star is None else len(items) < len(parts) - 1):
        return None
    return with_rest(items, len(parts), star)


def _is_instance(cx: Context, pattern: ast.MatchClass, subject: Term, captures: Variables) -> Condition:
    kind = evaluate(cx, pattern.cls)
    if not isinstance(kind, type):
        raise Refusal(f"A pattern with parentheses needs a class, not {describe(kind)}: name one.")
    if not cx.call(isinstance, subject, kind):
        return False
    if type(subject) is Array:
        raise Refusal("A kernel cannot match the class of an array: test `isinstance` and its attributes with `if`.")
    names = class_member(kind, "__match_args__")
    if isinstance(names, tuple):
        values = [attribute(cx, subject, name) for name in names[: len(pattern.patterns)]]
    else:
        values = [subject][: len(pattern.patterns) * issubclass(kind, _MATCH_THEMSELVES)]
    if len(values) < len(pattern.patterns):
        raise Refusal(f"{kind.__name__}() takes {len(values)} patterns by position: name the attributes.")
    values += [attribute(cx, subject, name) for name in pattern.kwd_attrs]
    return _all_match(cx, zip([*pattern.patterns, *pattern.kwd_patterns], values, strict=True), captures)


def _all_match(cx: Context, pairs: Iterable[tuple[ast.pattern, Term]], captures: Variables) -> Condition:
    """Every test is made outside any branch, so that the captures are in reach afterwards."""
    tests: list[Condition] = []
    for part, item in pairs:
        tests.append(matches(cx, part, item, captures))
        if tests[-1] is False:
            return False
    return any_of(cx, map(_giving, tests), wanted=False)


def _any_matches(cx: Context, choices: list[ast.pattern], subject: Term, captures: Variables) -> Condition:
    own: Variables = {}
    test = matches(cx, choices[0], subject, own)
    if test is True or len(choices) == 1:
        captures |= own
        return test
    others: Variables = {}
    rest = _any_matches(cx, choices[1:], subject, others)
    if test is False or rest is False:
        captures |= others if test is False else own
    else:
        captures |= {name: choose(cx, test, _giving(own[name]), _giving(others[name]), f"`{name}`") for name in own}
    return any_of(cx, map(_giving, (test, rest)))


def _giving(value: _Value) -> Callable[[], _Value]:
    return lambda: value
