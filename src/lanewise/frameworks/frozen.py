"""A kernel that has one translation, which watches nothing, and that takes that one's leaves as its arguments."""

import copy
import dataclasses
import types

from lanewise.errors import LaunchError
from lanewise.ir import ArraySpec, Signature
from lanewise.runtime.kernel.definition import Kernel, Options, Origin
from lanewise.runtime.kernel.parameters import Parameter, Parameters
from lanewise.targets.call import TypedKernel


class frozen(Kernel):
    def __init__(self, typed: TypedKernel) -> None:
        names, specs = zip(*typed.signature.leaves(), strict=True)
        signature = dataclasses.replace(typed.signature, names=names, arguments=specs)
        self.typed = copy.copy(typed)  # They share their compiled code.
        self.typed.function = dataclasses.replace(typed.function, signature=signature)
        self.typed.signature, self.typed.captures = signature, ()
        function = types.FunctionType((lambda: None).__code__, {}, typed.function.name)
        super().__init__(
            Origin(function, {}), Options(signature.checked, signature.fast_math, signature.sub_group_size)
        )
        self._parameters = Parameters(function, {})
        self._parameters._named = tuple(Parameter(name, object, False, None) for name in names)
        arrays = [(name, spec) for name, spec in signature.leaves() if isinstance(spec, ArraySpec)]
        self._constant_axes = frozenset((name, axis) for name, spec in arrays for axis, _ in spec.lengths)

    def _typed(self, signature: Signature) -> TypedKernel:
        if signature != self.typed.signature:
            raise LaunchError(f"The arguments of kernel {self.__name__} have other types than in its trace.")
        return self.typed
