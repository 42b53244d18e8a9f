"""The typed, structured SSA form that the front end writes and every target reads."""

from .builder import Builder
from .messages import Fault, Field, Message, Site
from .nodes import (
    Atomic,
    Attribute,
    Block,
    Buffer,
    Callee,
    Const,
    Function,
    Op,
    Routine,
    Space,
    Undefined,
    Value,
    const,
    undefined,
)
from .operations import ATOMIC_KINDS, OPERATIONS
from .printer import show
from .signature import ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Signature, Slot, Spec
from .types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Number, Type, integer_type, storage_type
from .verifier import verify

__all__ = [
    "ATOMIC_KINDS", "BOOL", "F32", "F64", "I8", "I16", "I32", "I64", "OPERATIONS", "U8", "U16", "U32", "U64",
    "ArraySpec", "Atomic", "Attribute", "Block", "Buffer", "Builder", "Callee", "Const", "ConstSpec", "Fault", "Field",
    "Function", "Message", "Number", "Op", "RecordSpec", "Routine", "ScalarSpec", "Signature", "Site", "Slot", "Space",
    "Spec", "Type", "Undefined", "Value", "const", "integer_type", "show", "storage_type", "undefined", "verify",
]  # fmt: skip
