"""A call of a `lw.custom_vjp` on the host."""

import inspect
from typing import Any

import numpy as np

from lanewise.ir.elements import is_inexact
from lanewise.language.derivatives import CustomVjp
from lanewise.language.structures import leaves, mapped
from lanewise.language.tracking import is_tracked, plain_number
from lanewise.runtime.binding.adoption import device_for
from lanewise.runtime.memory.array import Array

from .conversions import array_in, as_array, as_number, is_float, kind_of, own_copy, paired
from .operations.base import Node
from .operations.custom import Custom, Derivative, Part
from .refusals import refuse
from .rules.arrays import stopped
from .rules.choice import trace_of
from .scalars import node_of
from .trace import hidden

_WHAT = "What the backward rule gives"


def call(rule: CustomVjp[..., Any], args: tuple[object, ...], keywords: dict[str, object]) -> object:
    trace = trace_of([*leaves((args, keywords))])
    if trace is None:
        return rule.function(*args, **keywords)
    if rule.forward is None or rule.backward is None:
        refuse("This lw.custom_vjp has no rule", "call its .defvjp(forward, backward)")
    trace.end_loans(trace.loans.open)  # The backward rule could write an original when no trace is open.
    bound = inspect.signature(rule.function).bind(*args, **keywords)
    bound.apply_defaults()
    args, backward, device = bound.args, rule.backward, device_for(leaves(bound.args))
    outcome = rule.forward(*mapped(_to_read, args), **bound.kwargs)
    if not isinstance(outcome, tuple) or len(outcome) != 2:
        refuse("The forward rule of a lw.custom_vjp gave no pair", "return (result, kept)")
    if is_tracked(outcome):
        refuse("A lw.custom_vjp uses a tracked value that is not among its positional arguments", "pass it as one")
    kept, parts, givers = mapped(_unchanging, outcome[1]), list[Part](), list[Any]()

    new: list[Array] = []

    def track(leaf: object) -> object:
        if is_float(leaf):
            parts.append(node := Node())
            givers.append(type(leaf))
            return trace.number(plain_number(leaf), node)
        if (array := array_in(leaf)) is None or not is_inexact(array.dtype):
            givers.append(None)
            return leaf
        parts.append(trace.window(own := hidden(own_copy, array, device), device))
        givers.append(kind_of(leaf))
        new.append(own)
        return own

    result, structure = mapped(track, outcome[0]), mapped(lambda _: None, outcome[0], constructs=False)
    inputs = [node_of(leaf) or (trace.window(leaf, device) if trace.tracks(leaf) else None) for leaf in leaves(args)]
    outline = mapped(lambda _: None, args, constructs=False)

    arrays = new + [leaf for leaf in leaves(args) if isinstance(leaf, Array) and trace.tracks(leaf)]
    held = sum(array.nbytes for array in map(array_in, leaves(kept)) if array is not None)

    def pullback(cotangents: list[Derivative]) -> list[Derivative]:
        rest = iter(cotangents)
        given = (give and give(next(rest)) for give in givers)
        cotangent = mapped(lambda _: next(given), structure, constructs=False)
        gradients = paired(outline, hidden(backward, kept, cotangent, is_hidden=False), _WHAT)
        return [_checked(part, found) for part, (_, found) in zip(inputs, gradients, strict=True) if part is not None]

    trace.follow(Custom([part for part in inputs if part is not None], parts, pullback, held), arrays)
    return result


def _to_read(leaf: object) -> object:
    """A tracked array becomes a read-only copy, since a write to the copy would be lost."""
    plain = stopped(leaf)
    if plain is leaf or not isinstance(plain, Array):
        return plain
    return Array._over(plain._allocation, plain._offset, plain.shape, plain.strides, plain.dtype, True)


def _unchanging(leaf: object) -> object:
    if isinstance(leaf, np.ndarray):
        return leaf.copy()
    array = array_in(leaf)
    return (
        leaf
        if array is None or (isinstance(leaf, Array) and leaf._readonly and leaf._allocation.is_ours)
        else kind_of(leaf)(hidden(own_copy, array))
    )


def _checked(part: Part, gradient: object) -> Derivative:
    if gradient is None:
        return None
    if isinstance(part, Node):
        return as_number(gradient, _WHAT)
    return as_array(gradient, part.layout.shape, part.layout.dtype, _WHAT)
