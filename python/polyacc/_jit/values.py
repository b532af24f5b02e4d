"""What a Python expression evaluates to while a function is compiled.

A value that is known by then, such as a literal, a dtype or a function, stands for
itself. A tuple holds values.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .affine import ONE, ZERO, Affine, Index

Value = Any
DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT: DType = np.dtype(np.int64)
FLOAT: DType = np.dtype(np.float64)
COMPLEX: DType = np.dtype(np.complex128)

NUMBERS = (bool, int, float, complex, np.number, np.bool_)


class Unsupported(Exception):
    """Becomes an `UnsupportedError` at the line that is being compiled."""


class Listed(tuple[Value, ...]):
    """A list, which cannot be changed."""


def mlir_type(dtype: DType) -> str:
    bits = 8 * dtype.itemsize
    if dtype.kind == "b":
        return "i1"
    if dtype.kind in "iu":
        return f"i{bits}"
    if dtype.kind == "f" and bits <= 64:
        return f"f{bits}"
    if dtype.kind == "c" and bits <= 128:
        return f"complex<f{bits // 2}>"
    raise Unsupported(f"the type {dtype} is not supported")


@dataclass(frozen=True)
class Scalar:
    """A number that is known at run time. A Python `int` is always an `Affine`."""

    dtype: DType
    value: str | Affine
    # Python's numbers are weak in promotion, and raise where NumPy's give inf or 0.
    is_python: bool = False
    # Of a condition, expressions that are not negative where it is true or false.
    if_true: tuple[Affine, ...] = ()
    if_false: tuple[Affine, ...] = ()


@dataclass(eq=False)
class Buffer:
    """A memref."""

    ssa: str
    dtype: DType
    shape: Index
    is_dense: bool
    # The arguments and allocations that it may be.
    origins: frozenset[int]
    # Two buffers have one token if they have one allocation. Zero is for those that
    # last until the function returns.
    token: Affine = ZERO
    # The dense buffer that it shows whole, in another shape.
    reshaped: Buffer | None = None
    # Buffers that it is not, although they have an origin in common.
    distinct: list[Buffer] = field(default_factory=list)

    @property
    def type(self) -> str:
        return memref_type(self.dtype, len(self.shape), self.is_dense)

    @property
    def view(self) -> View:
        axes = tuple((axis, ONE) for axis in range(len(self.shape)))
        return View(self, self.shape, (ZERO,) * len(self.shape), axes)


def memref_type(dtype: DType, rank: int, is_dense: bool) -> str:
    layout = "" if is_dense else f", strided<[{', '.join('?' * rank)}], offset: ?>"
    return f"memref<{'?x' * rank}{mlir_type(dtype)}{layout}>"


@dataclass(frozen=True)
class View:
    """An array in memory."""

    buffer: Buffer
    shape: Index
    # For each dimension of the buffer: the first subscript, and the axis that moves
    # along it, if any, with its step.
    starts: Index
    axes: tuple[tuple[int, Affine] | None, ...]

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def is_whole(self) -> bool:
        return self == self.buffer.view


@dataclass(frozen=True)
class Lazy:
    """An array expression, whose elements are computed by the loops that consume it."""

    dtype: DType
    shape: Index
    at: Callable[[Index], Scalar] = field(compare=False)
    # Equal for expressions that are spelled alike.
    key: Hashable = field(default_factory=object)


Array = View | Lazy


@dataclass(frozen=True)
class Masked:
    """`values[mask]`, before its elements have been moved together."""

    values: Array
    mask: Array

    @property
    def dtype(self) -> DType:
        return self.values.dtype


ARRAYS = (View, Lazy, Masked)


@dataclass(frozen=True)
class Outer:
    """An object of the caller's, such as a module, and a Python expression for it."""

    value: Any
    python: str
    # Whether numbers in it are compiled in, as those of globals are.
    is_constant: bool


@dataclass(frozen=True)
class Iteration:
    """What a `for` loop can run over, such as a `range`."""

    first: Affine
    end: Affine
    item: Callable[[Affine], Value]


@dataclass(frozen=True)
class Method:
    function: Value
    receiver: Value


class Compiled:
    """A function under `jit`. A call from another one inlines it."""

    py_func: Callable[..., Value]


def is_number(value: Value) -> bool:
    return isinstance(value, (Scalar, *NUMBERS))


def is_python(number: Value) -> bool:
    if isinstance(number, Scalar):
        return number.is_python
    return isinstance(number, NUMBERS) and not isinstance(number, np.generic)


def is_known(value: Value) -> bool:
    """Whether Python itself can compute with it now."""
    if isinstance(value, tuple):
        return all(map(is_known, value))
    if isinstance(value, slice):
        return is_known((value.start, value.stop, value.step))
    return not isinstance(value, (Scalar, *ARRAYS, Outer, Iteration, Method))


def dtype_of(value: Value) -> DType:
    if isinstance(value, (Scalar, *ARRAYS, np.generic)):
        return value.dtype
    for kind, dtype in ((bool, BOOL), (int, INT), (float, FLOAT), (complex, COMPLEX)):
        if isinstance(value, kind):
            return dtype
    raise Unsupported(f"expected a number or an array, not {kind_of(value)}")


def python_int(expression: Affine) -> Value:
    return Scalar(INT, expression, True) if expression.terms else expression.constant


def kind_of(value: Value) -> str:
    """For messages."""
    if isinstance(value, ARRAYS):
        return "an array"
    if is_number(value):
        return "a number"
    if isinstance(value, Outer):
        value = value.value
    if isinstance(value, Listed):
        return "a list"
    return "None" if value is None else f"a `{type(value).__name__}`"
