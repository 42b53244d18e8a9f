"""Calls the functions of `language/arrays`, once their arguments are known to be supported."""

import functools
import inspect
import types
from collections.abc import Callable, Collection, Iterable

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Term, describe, is_plain, is_structured, known_value, sequence_items
from lanewise.frontend.values.conversions import without_subclass
from lanewise.language.arrays import FUNCTIONS
from lanewise.language.constants import is_const_annotation

from .array_remedies import FOR_KEYWORD
from .registry import compiles

_signature = functools.cache(inspect.signature)
_TAKE_RECORDS = ("np.copy", "np.empty_like", "np.full", "np.full_like", "np.zeros_like")


def name_in_numpy(function: object) -> str:
    """Such as "np.linalg.norm" or "np.add.reduce", however it was imported."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{name}"
    return f"{getattr(function, '__module__', 'np')}.{name}".replace("numpy", "np", 1).lstrip("_")


def ufunc_method_handler(callee: Term) -> Callable[..., Term] | None:
    """Such a method is a new object at each read, so its id tells nothing."""
    written = FUNCTIONS.get(callee) if type(callee) is types.BuiltinMethodType else None
    return None if written is None else functools.partial(call_written, name_in_numpy(callee), written)


def call_written(name: str, function: Callable[..., Term], cx: Context, /, *args: Term, **keywords: Term) -> Term:
    """`name` is the one that the user knows."""
    signature = _signature(function)
    parameters = signature.parameters
    refuse_keywords(name, keywords, parameters)
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        raise Refusal(f"In a kernel, {name} takes {_spelled(signature)} ({error}): correct the call.") from None
    for word, value in bound.arguments.items():
        if name not in _TAKE_RECORDS and any(map(is_structured, sequence_items(value) or (value,))):
            raise Refusal(f"In a kernel, {name} takes no structured array: give it a field, such as a['x'].")
        if is_const_annotation(parameters[word].annotation):
            bound.arguments[word] = _constant(value, f"`{word}` of {name}")
    return cx.call(function, *bound.args, **bound.kwargs)


def refuse_keywords(name: str, given: Iterable[str], known: Collection[str]) -> None:
    for word in given:
        if word not in known:
            remedy = FOR_KEYWORD.get(word, f"leave it out, since it takes only {', '.join(known)}")
            raise Refusal(f"In a kernel, {name} has no `{word}=`: {remedy}.")


def _spelled(signature: inspect.Signature) -> str:
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(inspect.Signature(bare))


def _constant(value: Term, user: str) -> Term:
    if (items := sequence_items(value)) is not None:
        return tuple(_constant(item, user) for item in items)
    known = known_value(without_subclass(value))
    if not is_plain(known):
        raise Refusal(
            f"{user} must be a constant, not {describe(value)} that is known only at run time: "
            "write a literal, or annotate the kernel's parameter with lw.Const."
        )
    return known


for _function, _written in FUNCTIONS.items():
    compiles(_function)(functools.partial(call_written, name_in_numpy(_function), _written))
