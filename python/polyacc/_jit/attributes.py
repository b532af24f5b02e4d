"""Attributes and methods of arrays and numbers."""

from collections.abc import Callable

import numpy as np

from . import creation, indexing, library
from .builder import Builder
from .inputs import Inputs
from .scalars import number, python_number
from .values import (
    ARRAYS,
    NUMBERS,
    Method,
    Outer,
    Scalar,
    Unsupported,
    Value,
    dtype_of,
    kind_of,
)

# Each is NumPy's function of that name, with the array as its first argument.
_FUNCTIONS = [
    "all",
    "any",
    "argmax",
    "argmin",
    "astype",
    "clip",
    "conj",
    "conjugate",
    "copy",
    "cumprod",
    "cumsum",
    "diagonal",
    "dot",
    "max",
    "mean",
    "min",
    "nonzero",
    "prod",
    "ravel",
    "repeat",
    "round",
    "squeeze",
    "std",
    "sum",
    "swapaxes",
    "trace",
    "var",
]


def _one_or_all(values: tuple[Value, ...]) -> Value:
    return values[0] if len(values) == 1 else values


def _item(b: Builder, array: Value) -> Value:
    return python_number(number(b, indexing.get(b, library.reshape(b, array, (1,)), 0)))


_METHODS: dict[str, Value] = {
    **{name: getattr(np, name) for name in _FUNCTIONS},
    "reshape": lambda b, array, *shape: library.reshape(b, array, _one_or_all(shape)),
    "transpose": lambda b, array, *axes: library.transpose(
        b, array, _one_or_all(axes) if axes else None
    ),
    "flatten": lambda b, array: library.reshape(b, creation.copy(b, array), -1),
    "item": _item,
    "fill": library.copyto,
}

_PROPERTIES: dict[str, Callable[[Builder, Value], Value]] = {
    "shape": library.shape,
    "size": library.size,
    "ndim": library.ndim,
    "dtype": lambda _, array: dtype_of(array),
    "itemsize": lambda _, array: dtype_of(array).itemsize,
    "T": library.transpose,
    "real": library.real,
    "imag": library.imag,
}


def get(inputs: Inputs, owner: Value, name: str) -> Value:
    if isinstance(owner, Outer):
        return inputs.attribute(owner, name)
    if isinstance(owner, np.ufunc) and name in library.UFUNC_METHODS:
        return Method(library.UFUNC_METHODS[name], owner)
    if (
        isinstance(owner, (Scalar, *ARRAYS))
        or isinstance(owner, np.generic)
        and name in _METHODS
    ):
        if name in _PROPERTIES:
            return _PROPERTIES[name](inputs.b, owner)
        if name in _METHODS:
            return Method(_METHODS[name], owner)
    elif isinstance(owner, (*NUMBERS, np.dtype, np.finfo, np.iinfo)):
        return getattr(owner, name)
    raise Unsupported(f"the attribute `{name}` of {kind_of(owner)} is not supported")
