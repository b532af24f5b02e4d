"""What a function takes from its caller: arguments, globals, and what those hold."""

import builtins
import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .._native import describe
from . import integers, shapes
from .affine import SIZE_BITS, ZERO, Affine, Symbol
from .builder import Builder
from .values import (
    NUMBERS,
    Buffer,
    Compiled,
    Listed,
    Method,
    Outer,
    Scalar,
    Unsupported,
    Value,
    dtype_of,
    is_python,
    mlir_type,
)

# Nobody changes these, so what is taken from them needs no guard.
_LIBRARIES = (np, np.linalg, math)
_IMMUTABLE = (str, type(None), np.dtype, type(Ellipsis))


@dataclass(frozen=True)
class Input:
    """An argument of the compiled function."""

    ssa: str
    type: str
    python: str
    buffer: Buffer | None = None


class Inputs:
    def __init__(self, b: Builder, constants: dict[str, str]) -> None:
        # `constants` has the first value of each global number, over all versions.
        self.b, self.constants = b, constants
        self.inputs: list[Input] = []
        # Each array, with the Python expression for it.
        self.arrays: dict[str, Any] = {}
        self.read_only: dict[int, str] = {}
        # The sizes of the arrays, in order, and what gives each in MLIR.
        self.sizes: dict[Symbol, str] = {}
        # What the guards' Python expressions refer to.
        self.namespace: dict[str, object] = {}
        self._captured: dict[str, Value] = {}

    def refer(self, value: object) -> str:
        """A Python expression for `value`."""
        name = f"c{id(value)}"
        self.namespace[name] = value
        return name

    def capture(
        self, value: object, python: str, is_constant: bool, name: str
    ) -> Value:
        """The value of an expression that is evaluated before each call."""
        if python not in self._captured:
            self._captured[python] = self._capture(value, python, is_constant, name)
        return self._captured[python]

    def attribute(self, owner: Outer, name: str) -> Value:
        value = getattr(owner.value, name)
        if any(owner.value is it for it in _LIBRARIES):
            return (
                Outer(value, self.refer(value), True)
                if isinstance(value, ModuleType)
                else value
            )
        return self.capture(value, f"{owner.python}.{name}", owner.is_constant, name)

    def _capture(self, value: Any, python: str, is_constant: bool, name: str) -> Value:
        guard, kind = self.b.guards.add, describe((value,))[0][0][0]
        if isinstance(kind, tuple):
            return self._array(value, kind, python, name)
        if isinstance(value, MethodType):
            function = self.capture(value.__func__, f"{python}.__func__", True, name)
            return Method(
                function,
                self.capture(value.__self__, f"{python}.__self__", is_constant, name),
            )
        if isinstance(value, ModuleType) or _stands_for_itself(value):
            guard(f"{python} is {self.refer(value)}")
            return (
                Outer(value, self.refer(value), True)
                if isinstance(value, ModuleType)
                else value
            )
        guard(f"type({python}) is {self.refer(type(value))}")
        is_number = isinstance(value, NUMBERS)
        if (
            isinstance(value, _IMMUTABLE)
            or is_number
            and is_constant
            and self._is_steady(python, value)
        ):
            known = self.refer(value)
            guard(f"{python} is {known} or repr({python}) == repr({known})")
            return value
        if isinstance(value, NUMBERS):
            return self._number(value, python, name)
        if type(value) in (tuple, list):
            guard(f"len({python}) == {len(value)}")
            return (tuple if type(value) is tuple else Listed)(
                self.capture(item, f"{python}[{place}]", is_constant, name)
                for place, item in enumerate(value)
            )
        return Outer(value, python, is_constant)

    def _is_steady(self, python: str, value: object) -> bool:
        """A global that has once changed is passed like an argument, and compiles nothing more."""
        return self.constants.setdefault(python, repr(value)) == repr(value)

    def _number(self, value: Any, python: str, name: str) -> Scalar:
        dtype = dtype_of(value)
        if dtype.kind in "iu" and abs(int(value)) < 2**63:
            own = python if type(value) is int else f"int({python})"
            return Scalar(
                dtype,
                integers.parameter(self.b, own, int(value), name),
                is_python(value),
            )
        if isinstance(value, int):
            raise OverflowError(f"`{name}` needs more than 64 bits")
        ssa = self.b.name(name)
        self.inputs.append(Input(ssa, mlir_type(dtype), python))
        return Scalar(dtype, ssa, is_python(value))

    def _array(
        self, value: Any, kind: tuple[Any, ...], python: str, name: str
    ) -> Value:
        _, dtype, rank, layout, is_writable, _ = kind
        if _has_other_operators(value):
            raise Unsupported(
                f"`{name}` is a {type(value).__name__}, whose operators differ from an array's"
            )
        b, self.arrays[python] = self.b, value
        (_, overlaps), numbers = describe(tuple(self.arrays.values()))
        symbols = [b.symbol(b.name(), SIZE_BITS) for _ in range(rank)]
        for symbol, size in zip(symbols, numbers[len(self.sizes) :]):
            symbol.python, symbol.example, symbol.low = (
                f"s{len(self.sizes)}",
                size,
                ZERO,
            )
            self.sizes[symbol] = ""
        # A column-major array is the transpose of a row-major one.
        is_transposed = layout == "F" and isinstance(value, np.ndarray)
        if is_transposed:
            symbols.reverse()
        origin, shape = b.number(), tuple(symbol.affine for symbol in symbols)
        buffer = Buffer(
            b.name(name),
            np.dtype(dtype),
            shape,
            layout == "C" or is_transposed,
            frozenset([origin]),
        )
        for axis, symbol in enumerate(symbols):
            self.sizes[symbol] = (
                f"memref.dim {buffer.ssa}, {b.index(Affine.of(axis))} : {buffer.type}"
            )
        self.inputs.append(
            Input(
                buffer.ssa,
                buffer.type,
                f"{python}.T" if is_transposed else python,
                buffer,
            )
        )
        origins = [min(it.buffer.origins) for it in self.inputs if it.buffer]
        for one, other in overlaps:
            b.overlaps |= {
                (origins[one], origins[other]),
                (origins[other], origins[one]),
            }
        if not is_writable:
            self.read_only[origin] = name
        return shapes.transpose(b, buffer.view) if is_transposed else buffer.view

    def variable(self, function: FunctionType, name: str) -> Value:
        """A name that `function` reads and does not assign."""
        free = function.__code__.co_freevars
        if name in free:
            cell = (function.__closure__ or ())[free.index(name)]
            return self.capture(
                cell.cell_contents, f"{self.refer(cell)}.cell_contents", True, name
            )
        if name in function.__globals__:
            python = f"{self.refer(function.__globals__)}[{name!r}]"
            return self.capture(function.__globals__[name], python, True, name)
        if hasattr(builtins, name):
            return getattr(builtins, name)
        raise NameError(f"name {name!r} is not defined")


def _stands_for_itself(value: object) -> bool:
    """Whether it is used only by being called or passed on, so that its identity is guard enough."""
    if isinstance(
        value, bool | FunctionType | BuiltinFunctionType | np.ufunc | Compiled
    ):
        return True
    if isinstance(value, type) and issubclass(value, BaseException):
        return True
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return (callable(value) or value is np.mgrid) and package in ("builtins", "numpy")


def _has_other_operators(array: object) -> bool:
    if isinstance(array, np.ndarray):
        return (
            isinstance(array, np.matrix)
            or type(array).__array_ufunc__ is not np.ndarray.__array_ufunc__
        )
    return not hasattr(array, "dtype") and isinstance(array, Sequence)
