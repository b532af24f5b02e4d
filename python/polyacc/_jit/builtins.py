"""Python's built-in functions, and those of `math`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import elementwise, integers, iteration, library, operators, ufuncs
from .builder import Builder
from .scalars import Number, affine, common_type, complex_number, number, python_number
from .values import (
    ARRAYS,
    COMPLEX,
    FLOAT,
    INT,
    Unsupported,
    Value,
    dtype_of,
    is_python,
    python_int,
)


def _length(b: Builder, value: Value, /) -> Value:
    if isinstance(value, ARRAYS) and library.ndim(b, value):
        return library.shape(b, value)[0]
    return python_int(iteration.length(b, iteration.over(b, value)))


def _operator(ufunc: np.ufunc) -> Callable[..., Value]:
    def operate(b: Builder, *operands: Value) -> Value:
        if all(map(is_python, operands)):
            return operators.python_operation(b, ufunc, operands)
        return elementwise.apply(b, ufunc, *operands)

    return operate


def extreme(b: Builder, is_max: bool, values: tuple[Value, ...]) -> Value:
    """The first that no later one beats."""

    def better(one: Value, other: Value) -> Value:
        dtype, python = common_type(b, one, other), is_python(one) and is_python(other)
        if python and dtype == INT:
            sign = -1 if is_max else 1
            x, y = affine(b, one), affine(b, other)
            if x.is_parametric and y.is_parametric:
                return python_int(integers.least(b, x * sign, y * sign) * sign)
            return python_int(
                (integers.maximum if is_max else integers.minimum)(b, x, y)
            )
        first, second = number(b, one, dtype), number(b, other, dtype)
        if dtype.kind in "iu":
            result = ufuncs.FORMULAS[np.maximum if is_max else np.minimum](
                first, second
            )
        else:
            result = second.where(
                second.compare("gt" if is_max else "lt", first), first
            )
        return python_number(result) if python else result.scalar

    return functools.reduce(better, values)


def _float(b: Builder, x: Value, /) -> Value:
    if dtype_of(x).kind == "c" and is_python(x):
        raise TypeError("a complex number cannot be converted to a float")
    return python_number(number(b, x, FLOAT))


def _complex(b: Builder, real: Value, imag: Value = 0.0) -> Value:
    if COMPLEX.kind in (dtype_of(real).kind, dtype_of(imag).kind):
        return python_number(number(b, real, COMPLEX) + number(b, imag, COMPLEX) * 1j)
    return python_number(
        complex_number(number(b, real, FLOAT), number(b, imag, FLOAT), COMPLEX)
    )


def _math(
    formula: Callable[..., Number],
    is_outside: Callable[..., Number] | None = None,
    may_overflow: bool = False,
) -> Callable[..., Value]:
    """Where NumPy's function gives NaN or inf, that of `math` raises."""

    def function(b: Builder, *operands: Value) -> Value:
        if len(operands) != (2 if formula in _BINARY else 1):
            raise Unsupported(
                "this function of `math` is not supported with these arguments"
            )
        numbers = [number(b, it, FLOAT) for it in operands]
        if is_outside:
            b.check((~is_outside(*numbers)).ssa, ValueError, "math domain error")
        result = formula(*numbers)
        if may_overflow:
            is_inf = ufuncs.FORMULAS[np.isinf]
            was_inf = functools.reduce(Number.__or__, map(is_inf, numbers))
            b.check((was_inf | ~is_inf(result)).ssa, OverflowError, "math range error")
        return python_number(result)

    return function


def _is_not_power(x: Number, y: Number) -> Number:
    is_finite = ufuncs.FORMULAS[np.isfinite]
    is_fraction = y.apply("math.floor").compare("lt", y)
    is_pole = x.compare("eq", 0) & y.compare("lt", 0) & is_finite(y)
    return is_pole | x.compare("lt", 0) & is_finite(x) & is_fraction


_F = ufuncs.FORMULAS
_BINARY = [_F[it] for it in (np.arctan2, np.hypot, np.copysign, np.power, np.fmod)]
_PLAIN = [
    "tanh",
    "fabs",
    "cbrt",
    "degrees",
    "radians",
    "isnan",
    "isinf",
    "isfinite",
    "hypot",
    "copysign",
]

FUNCTIONS: dict[Any, Callable[..., Value]] = {
    range: iteration.range_,
    enumerate: iteration.enumerate_,
    zip: iteration.zip_,
    reversed: iteration.reversed_,
    len: _length,
    tuple: lambda b, items, /: tuple(iteration.unpack(b, items, None)),
    abs: lambda b, x, /: _operator(np.absolute)(b, x),
    pow: lambda b, x, y, /: _operator(np.power)(b, x, y),
    divmod: lambda b, x, y, /: tuple(
        _operator(it)(b, x, y) for it in (np.floor_divide, np.remainder)
    ),
    bool: lambda b, x, /: operators.truth(b, x),
    int: lambda b, x, /: operators.to_int(b, x),
    float: _float,
    complex: _complex,
    round: lambda b, x, /: operators.to_int(b, x, "roundeven"),
    math.trunc: lambda b, x, /: operators.to_int(b, x),
    math.floor: lambda b, x, /: operators.to_int(b, x, "floor"),
    math.ceil: lambda b, x, /: operators.to_int(b, x, "ceil"),
    **{getattr(math, it): _math(_F[getattr(np, it)]) for it in _PLAIN},
    **{
        getattr(math, it): _math(_F[getattr(np, it)], may_overflow=True)
        for it in ("exp", "exp2", "expm1", "sinh", "cosh")
    },
    **{
        getattr(math, it): _math(_F[getattr(np, it)], _F[np.isinf])
        for it in ("sin", "cos", "tan")
    },
    **{
        getattr(math, it): _math(_F[getattr(np, it)], lambda x: x.compare("le", 0))
        for it in ("log", "log2", "log10")
    },
    **{
        getattr(math, f"a{it}"): _math(
            _F[getattr(np, f"arc{it}")], lambda x: _F[np.fabs](x).compare("gt", 1)
        )
        for it in ("sin", "cos")
    },
    math.atan: _math(_F[np.arctan]),
    math.atan2: _math(_F[np.arctan2]),
    math.asinh: _math(_F[np.arcsinh]),
    math.acosh: _math(_F[np.arccosh], lambda x: x.compare("lt", 1)),
    math.atanh: _math(_F[np.arctanh], lambda x: _F[np.fabs](x).compare("ge", 1)),
    math.sqrt: _math(_F[np.sqrt], lambda x: x.compare("lt", 0)),
    math.log1p: _math(_F[np.log1p], lambda x: x.compare("le", -1)),
    math.fmod: _math(_F[np.fmod], lambda x, y: _F[np.isinf](x) | y.compare("eq", 0)),
    math.pow: _math(_F[np.power], _is_not_power, may_overflow=True),
    math.erf: _math(lambda x: x.apply("math.erf")),
    math.erfc: _math(lambda x: x.apply("math.erfc")),
}
