"""Operations on two numbers, or on one: Python's rules for its own, and NumPy's for the rest."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import integers, ufuncs
from .affine import Affine
from .builder import Builder
from .scalars import Number, affine, margins, number, python_number, weak_type
from .values import (
    BOOL,
    FLOAT,
    INT,
    DType,
    Scalar,
    Unsupported,
    Value,
    dtype_of,
    python_int,
)

_LINEAR = (np.add, np.subtract, np.multiply, np.negative, np.positive)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def resolve(
    ufunc: np.ufunc, operands: Sequence[Value], out: DType | None = None
) -> list[DType]:
    """The types in which `ufunc` takes its operands, and that of its result."""
    if ufunc not in ufuncs.FORMULAS:
        raise Unsupported(f"numpy.{ufunc.__name__} is not supported")
    types = list(map(weak_type, operands))
    if ufunc in ufuncs.RELATIONS and all(dtype_of(it).kind in "iub" for it in operands):
        # A Python int is compared by its value, whether or not it fits the other's type.
        for position, operand in enumerate(operands):
            other = dtype_of(operands[1 - position])
            is_small = (
                type(operand) is int
                and other.kind != "b"
                and np.iinfo(other).min <= operand <= np.iinfo(other).max
            )
            if types[position] is int and not is_small:
                types[position] = INT
    return list(ufunc.resolve_dtypes((*types, out)))


def numpy_operation(b: Builder, ufunc: np.ufunc, operands: Sequence[Value]) -> Value:
    *inputs, result = resolve(ufunc, operands)
    if all(map(_is_affine, operands)):
        # Subscripts and conditions stay affine, unless they might wrap.
        if ufunc in ufuncs.RELATIONS:
            return dataclasses.replace(_compare(b, ufunc, *operands), is_python=False)
        if ufunc in _LINEAR and (exact := _linear(b, ufunc, operands, result)):
            return exact
    numbers = [number(b, operand, dtype) for operand, dtype in zip(operands, inputs)]
    return ufuncs.apply(ufunc, numbers, result).scalar


def _is_affine(value: Value) -> bool:
    if isinstance(value, Scalar):
        return isinstance(value.value, Affine)
    return dtype_of(value).kind in "iu" and abs(int(value)) < 2**62


def _linear(
    b: Builder, ufunc: np.ufunc, operands: Sequence[Value], dtype: DType
) -> Scalar | None:
    parts = [affine(b, operand) for operand in operands]
    if ufunc is np.multiply:
        if parts[0].terms and parts[1].terms:
            return None
        result = integers.multiply(b, parts[0], parts[1])
    else:
        sign = -1 if ufunc in (np.subtract, np.negative) else 1
        result = sum(parts[:-1], parts[-1] * sign)
    limits = [margin for each in (*parts, result) for margin in margins(each, dtype)]
    return Scalar(dtype, result) if result.bits <= 63 and b.holds(*limits) else None


def _compare(b: Builder, ufunc: np.ufunc, left: Value, right: Value) -> Scalar:
    relation, one, other = ufuncs.RELATIONS[ufunc], affine(b, left), affine(b, right)
    ssa = b.compare(
        relation if relation in ("eq", "ne") else f"s{relation}", one, other
    )
    excess = one - other
    equal, unequal = (excess, -excess), _unequal(b, excess)
    facts = {
        "eq": (equal, unequal),
        "ne": (unequal, equal),
        "lt": ((-excess - 1,), (excess,)),
        "le": ((-excess,), (excess - 1,)),
        "gt": ((excess - 1,), (-excess,)),
        "ge": ((excess,), (-excess - 1,)),
    }[relation]
    return Scalar(BOOL, ssa, True, *facts)


def _unequal(b: Builder, excess: Affine) -> tuple[Affine, ...]:
    """What follows from `excess != 0` at an end of its range, as in `if i != 0`."""
    return tuple(it - 1 for it in (excess, -excess) if b.proves(it))


def python_operation(b: Builder, ufunc: np.ufunc, operands: Sequence[Value]) -> Value:
    """The operator that `ufunc` stands for, on Python's numbers."""
    kinds = {dtype_of(operand).kind for operand in operands}
    if kinds == {"b"} and ufunc in _BITWISE:
        return python_number(number(b, numpy_operation(b, ufunc, operands)))
    if kinds <= {"b", "i"} and ufunc is not np.true_divide:
        is_fraction = ufunc is np.power and b.holds(-affine(b, operands[1]) - 1)
        if not is_fraction:
            return _integer_operation(b, ufunc, operands)
    dtype = np.result_type(FLOAT, *map(dtype_of, operands))
    numbers = [number(b, operand, dtype) for operand in operands]
    if ufunc in (np.true_divide, np.floor_divide, np.remainder):
        _require_divisor(b, operands[1], numbers[1])
    if ufunc is np.power and dtype == FLOAT:
        _check_power(b, *numbers)
    result = ufunc.resolve_dtypes((*[dtype] * len(numbers), None))[-1]
    return python_number(ufuncs.apply(ufunc, numbers, result))


def _require_divisor(b: Builder, value: Value, converted: Number) -> None:
    if converted.known or _is_affine(value) and b.holds(affine(b, value) - 1):
        return
    b.check(converted.compare("ne", 0).ssa, ZeroDivisionError, "division by zero")


def _check_power(b: Builder, base: Number, exponent: Number) -> None:
    known = exponent.known
    if known is None or known < 0:
        is_pole = base.compare("eq", 0) & exponent.compare("lt", 0)
        b.check(
            (~is_pole).ssa,
            ZeroDivisionError,
            "0.0 cannot be raised to a negative power",
        )
    if (known is None or not known.is_integer()) and not (base.known or 0) > 0:
        is_complex = base.compare("lt", 0) & exponent.apply("math.floor").compare(
            "lt", exponent
        )
        b.check(
            (~is_complex).ssa, ValueError, "the power of a negative float is complex"
        )


def _integer_operation(b: Builder, ufunc: np.ufunc, operands: Sequence[Value]) -> Value:
    if ufunc in ufuncs.RELATIONS:
        return _compare(b, ufunc, *operands)
    x, y = affine(b, operands[0]), affine(b, operands[-1])
    rules: dict[Any, Callable[[], Affine]] = {
        np.add: lambda: integers.add(b, x, y),
        np.subtract: lambda: integers.add(b, x, y, -1),
        np.multiply: lambda: integers.multiply(b, x, y, checked=True),
        np.floor_divide: lambda: integers.divide(b, x, y)[0],
        np.remainder: lambda: integers.divide(b, x, y)[1],
        np.positive: lambda: x,
        np.negative: lambda: -x,
        np.invert: lambda: -x - 1,
        np.absolute: lambda: integers.select(b, x, x, -x),
        np.power: lambda: _power(b, x, y),
        np.left_shift: lambda: _shift(b, ufunc, x, y),
        np.right_shift: lambda: _shift(b, ufunc, x, y),
    }
    if ufunc in rules:
        return python_int(rules[ufunc]())
    result = _wrapping(b, ufunc, x, y)
    symbol = result.symbols[0]
    symbol.bits = min(max(x.bits, y.bits) + 1, 64)
    for mask in (x, y):
        if ufunc is np.bitwise_and and not mask.terms and mask.constant >= 0:
            symbol.bits, symbol.cases = mask.bits, [[result, mask - result]]
    return python_int(result)


def _wrapping(b: Builder, ufunc: np.ufunc, *operands: Affine) -> Affine:
    numbers = [number(b, python_int(operand), INT) for operand in operands]
    return affine(b, ufuncs.apply(ufunc, numbers, INT).scalar)


def _power(b: Builder, x: Affine, y: Affine) -> Affine:
    if not y.terms and 0 <= y.constant <= 4:
        result = Affine.of(1)
        for _ in range(y.constant):
            result = integers.multiply(b, result, x, checked=True)
        return result
    is_known = x.is_parametric and y.is_parametric and b.guards.holds([y, -y + 63], ())
    if is_known and abs(x.example**y.example) < 2**63:
        python = f"(({x.python}) ** ({y.python}))"
        return integers.parameter(b, python, x.example**y.example)
    b.require(y, ValueError, "a negative power of an int is a float; convert the base")
    base, exponent = (number(b, python_int(it), FLOAT) for it in (x, y))
    integers.require_int64(b, base.apply("math.powf", exponent).ssa)
    return _wrapping(b, np.power, x, y)


def _shift(b: Builder, ufunc: np.ufunc, x: Affine, y: Affine) -> Affine:
    b.require(y, ValueError, "negative shift count")
    result = _wrapping(b, ufunc, x, y)
    if ufunc is np.right_shift:
        result.symbols[0].bits = x.bits
    elif not y.terms and x.bits + y.constant < 63:
        return x * (1 << max(y.constant, 0))
    else:
        back = _wrapping(b, np.right_shift, result, y)
        b.check(b.compare("eq", back, x), OverflowError, integers.TOO_LARGE)
    return result


def truth(b: Builder, value: Value) -> Scalar:
    """Of a number, as a Python bool."""
    if isinstance(value, Scalar) and value.dtype == BOOL:
        return dataclasses.replace(value, is_python=True)
    if _is_affine(value):
        return _compare(b, np.not_equal, value, 0)
    return Scalar(BOOL, number(b, value, BOOL).ssa, True)


def negation(b: Builder, condition: Scalar) -> Scalar:
    ssa = (~number(b, condition)).ssa
    return Scalar(BOOL, ssa, True, condition.if_false, condition.if_true)


def to_int(b: Builder, value: Value, rounding: str = "trunc") -> Value:
    """As `int`, `round`, `math.floor` and `math.ceil` convert."""
    if dtype_of(value).kind == "c":
        raise TypeError("a complex number cannot be converted to an int")
    if dtype_of(value).kind != "f":
        return python_int(affine(b, value))
    real = number(b, value, FLOAT)
    b.check(
        real.compare("eq", real).ssa, ValueError, "cannot convert float NaN to integer"
    )
    integers.require_int64(b, real.ssa)
    whole = real if rounding == "trunc" else real.apply(f"math.{rounding}")
    return python_number(whole.to(INT))


def connect(b: Builder, is_and: bool, left: Scalar, right: Scalar | bool) -> Scalar:
    if isinstance(right, bool):
        return left if right == is_and else Scalar(BOOL, number(b, right).ssa, True)
    one, other, is_python = (
        number(b, left),
        number(b, right),
        left.is_python and right.is_python,
    )
    if is_and:
        return Scalar(
            BOOL, (one & other).ssa, is_python, if_true=left.if_true + right.if_true
        )
    return Scalar(
        BOOL, (one | other).ssa, is_python, if_false=left.if_false + right.if_false
    )


def is_parametric(value: Value) -> bool:
    if isinstance(value, Scalar):
        return isinstance(value.value, Affine) and value.value.is_parametric
    return _is_affine(value)
