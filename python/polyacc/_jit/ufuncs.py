"""NumPy's ufuncs on single elements, whose types NumPy has already resolved."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .scalars import Number, complex_number, constant
from .values import BOOL, INT, Unsupported

Formula = Callable[..., Number]


def _math(name: str, has_complex: bool = False) -> Formula:
    def formula(x: Number, *others: Number) -> Number:
        if x.dtype.kind != "c":
            return x.apply(f"math.{name}", *others)
        if not has_complex:
            raise Unsupported(f"{name} of a complex number is not supported")
        return x.apply(f"complex.{name}", *others)

    return formula


def _rounding(name: str) -> Formula:
    return lambda x: x if x.dtype.kind in "biu" else _math(name)(x)


def _extreme(name: str, for_floats: str) -> Formula:
    def formula(x: Number, y: Number) -> Number:
        if x.dtype.kind == "c":
            raise Unsupported("complex numbers cannot be ordered")
        suffix = {"f": for_floats, "i": "si"}.get(x.dtype.kind, "ui")
        return x.apply(f"arith.{name}{suffix}", y)

    return formula


def _comparison(relation: str) -> Formula:
    def formula(x: Number, y: Number) -> Number:
        if x.dtype == y.dtype:
            return x.compare(relation, y)
        # One is an int64 and the other a uint64. A negative one is below any of those.
        signed, below = (
            (x, ("lt", "le", "ne")) if x.dtype.kind == "i" else (y, ("gt", "ge", "ne"))
        )
        unsigned = np.dtype(np.uint64)
        result = x.to(unsigned).compare(relation, y.to(unsigned))
        return result.where(signed.compare("ge", 0), relation in below)

    return formula


def _absolute(x: Number) -> Number:
    if x.dtype.kind == "c":
        return _hypot(x.part("re"), x.part("im"))
    names = {"f": "math.absf", "i": "math.absi"}
    return x.apply(names[x.dtype.kind]) if x.dtype.kind in names else x


def _hypot(x: Number, y: Number) -> Number:
    x, y = _absolute(x), _absolute(y)
    large, small = x.apply("arith.maximumf", y), x.apply("arith.minimumf", y)
    # Powers of two keep the squares in range, and cost no accuracy.
    half = np.finfo(x.dtype).maxexp // 2
    limit, shift = 2.0 ** (half - 2), 2.0 ** (half + half // 4)
    is_huge, is_tiny = large.compare("gt", limit), large.compare("lt", 4 / limit)
    down = x.like(1 / shift).where(is_huge, x.like(shift).where(is_tiny, 1))
    up = x.like(shift).where(is_huge, x.like(1 / shift).where(is_tiny, 1))
    large, small = large * down, small * down
    root = (large * large + small * small).apply("math.sqrt") * up
    return root.where(~(_is_inf(x) | _is_inf(y)), math.inf)


def _divmod(x: Number, y: Number) -> tuple[Number, Number]:
    """Rounds down, and gives what NumPy does for a divisor of zero."""
    is_valid = y.compare("ne", 0)
    if x.dtype.kind == "u":
        y = y.where(is_valid, 1)
        return x.apply("arith.divui", y).where(is_valid, 0), x.apply("arith.remui", y)
    rest = _fmod(x, y)
    is_inexact = rest.compare("ne", 0)
    is_over = is_inexact & (rest.compare("lt", 0) ^ y.compare("lt", 0))
    remainder = (rest + y).where(is_over, rest)
    if x.dtype.kind == "i":
        quotient = x.apply("arith.divsi", _safe_divisor(y))
        quotient = (x * y).where(_is_trivial(y), quotient)
        return (quotient - 1).where(is_over, quotient), remainder
    exact = (x - rest) / y
    exact = (exact - 1).where(is_over, exact)
    floor = exact.apply("math.floor")
    floor = (floor + 1).where((exact - floor).compare("gt", 0.5), floor)
    floor = floor.where(exact.compare("ne", 0), x.like(0).apply("math.copysign", x / y))
    zero = x.like(0).apply("math.copysign", y)
    return floor.where(is_valid, x / y), remainder.where(is_inexact, zero)


def _is_trivial(divisor: Number) -> Number:
    """0 and -1 may trap."""
    return divisor.compare("eq", 0) | divisor.compare("eq", -1)


def _safe_divisor(y: Number) -> Number:
    return y if y.known not in (None, 0, -1) else y.like(1).where(_is_trivial(y), y)


def _fmod(x: Number, y: Number) -> Number:
    if x.dtype.kind == "u":
        return _divmod(x, y)[1]
    if x.dtype.kind == "i":
        return x.apply("arith.remsi", _safe_divisor(y))
    return x.apply("arith.remf", y)


def _power(x: Number, y: Number) -> Number:
    if y.known in (1, 2, 3, 4):
        square = x * x
        return {1: x, 2: square, 3: square * x, 4: square * square}[y.known]
    if x.dtype.kind in "iu":
        if x.dtype.kind == "i":
            message = "Integers to negative integer powers are not allowed."
            x.b.check(y.compare("ge", 0).ssa, ValueError, message)
        return _integer_power(x, y)
    if y.known == -1:
        return x.like(1) / x
    if y.known == 0.5:
        return FORMULAS[np.sqrt](x)
    if x.dtype.kind == "f":
        return x.apply("math.powf", y)
    power = _exp(y * x.apply("complex.log"))
    return power.where(x.compare("ne", 0), 0).where(y.compare("ne", 0), 1)


def _integer_power(x: Number, y: Number) -> Number:
    result, one = x.like(1), y.like(1)
    width = 8 * y.dtype.itemsize if y.known is None else abs(y.known).bit_length()
    for _ in range(width):
        result = (result * x).where((y & one).compare("ne", 0), result)
        x, y = x * x, y.apply("arith.shrui", one)
    return result


def _shift(x: Number, y: Number, is_left: bool) -> Number:
    """MLIR's is poison from the type's width on."""
    width = 8 * x.dtype.itemsize
    is_short = y.to(np.dtype(f"u{x.dtype.itemsize}")).compare("lt", width)
    y = y.where(is_short, width - 1)
    if x.dtype.kind == "i" and not is_left:
        return x.apply("arith.shrsi", y)
    return x.apply("arith.shli" if is_left else "arith.shrui", y).where(is_short, 0)


def _sign(x: Number) -> Number:
    zero = x.like(0).where(x.compare("eq", 0), x)
    return x.like(1).where(
        x.compare("gt", 0), (-x.like(1)).where(x.compare("lt", 0), zero)
    )


def _test(formula: Formula, for_integers: bool) -> Formula:
    def test(x: Number) -> Number:
        if x.dtype.kind == "c":
            real, imaginary = formula(x.part("re")), formula(x.part("im"))
            return real & imaginary if for_integers else real | imaginary
        return formula(x) if x.dtype.kind == "f" else constant(x.b, for_integers, BOOL)

    return test


def _is_inf(x: Number) -> Number:
    return _absolute(x).compare("eq", math.inf)


def _conjugate(x: Number) -> Number:
    return (
        complex_number(x.part("re"), -x.part("im"), x.dtype)
        if x.dtype.kind == "c"
        else x
    )


def _multiply(x: Number, y: Number) -> Number:
    return x & y if x.dtype == BOOL else x * y


def _divide(x: Number, y: Number) -> Number:
    if x.dtype.kind != "c":
        return x / y
    # Smith's method, as in NumPy.
    (a, b), (c, d) = ((it.part("re"), it.part("im")) for it in (x, y))
    is_flat = _absolute(c).compare("ge", _absolute(d))
    large, small = c.where(is_flat, d), d.where(is_flat, c)
    ratio = (small / large).where(large.compare("ne", 0), 0)
    scale = large.like(1) / (large + small * ratio)
    real = (a + b * ratio).where(is_flat, a * ratio + b)
    imaginary = (b - a * ratio).where(is_flat, b * ratio - a)
    return complex_number(real * scale, imaginary * scale, x.dtype)


def _exp(x: Number) -> Number:
    if x.dtype.kind != "c":
        return x.apply("math.exp")
    radius, angle = x.part("re").apply("math.exp"), x.part("im")
    imaginary = (radius * angle.apply("math.sin")).where(angle.compare("ne", 0), angle)
    return complex_number(radius * angle.apply("math.cos"), imaginary, x.dtype)


def _log_add_exp(x: Number, y: Number) -> Number:
    rest = (-_absolute(x - y)).apply("math.exp").apply("math.log1p")
    return x.apply("arith.maximumf", y) + rest.where(x.compare("ne", y), math.log(2))


def _reciprocal(x: Number) -> Number:
    if x.dtype.kind in "fc":
        return x.like(1) / x
    return x.where(_absolute(x.to(INT)).compare("eq", 1), 0)


RELATIONS: dict[Any, str] = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}

FORMULAS: dict[Any, Formula] = {
    np.add: lambda x, y: x | y if x.dtype == BOOL else x + y,
    np.subtract: lambda x, y: x - y,
    np.multiply: _multiply,
    np.true_divide: _divide,
    np.exp: _exp,
    np.floor_divide: lambda x, y: _divmod(x, y)[0],
    np.remainder: lambda x, y: _divmod(x, y)[1],
    np.fmod: _fmod,
    np.power: _power,
    np.float_power: _power,
    np.negative: lambda x: -x,
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.reciprocal: _reciprocal,
    np.absolute: _absolute,
    np.fabs: _absolute,
    np.sign: _sign,
    np.conjugate: _conjugate,
    np.hypot: _hypot,
    np.logaddexp: _log_add_exp,
    np.maximum: _extreme("max", "imumf"),
    np.minimum: _extreme("min", "imumf"),
    np.fmax: _extreme("max", "numf"),
    np.fmin: _extreme("min", "numf"),
    np.bitwise_and: lambda x, y: x & y,
    np.bitwise_or: lambda x, y: x | y,
    np.bitwise_xor: lambda x, y: x ^ y,
    np.invert: lambda x: ~x,
    np.left_shift: lambda x, y: _shift(x, y, True),
    np.right_shift: lambda x, y: _shift(x, y, False),
    np.logical_and: lambda x, y: x.to(BOOL) & y.to(BOOL),
    np.logical_or: lambda x, y: x.to(BOOL) | y.to(BOOL),
    np.logical_xor: lambda x, y: x.to(BOOL) ^ y.to(BOOL),
    np.logical_not: lambda x: ~x.to(BOOL),
    np.isnan: _test(lambda x: x.compare("ne", x), False),
    np.isinf: _test(_is_inf, False),
    np.isfinite: _test(lambda x: _absolute(x).compare("lt", math.inf), True),
    np.signbit: lambda x: x.like(1).apply("math.copysign", x).compare("lt", 0),
    np.rint: _rounding("roundeven"),
    np.arctan2: _math("atan2"),
    **dict.fromkeys((np.radians, np.deg2rad), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.degrees, np.rad2deg), lambda x: x * (180 / math.pi)),
    **{ufunc: _comparison(relation) for ufunc, relation in RELATIONS.items()},
    **{getattr(np, it): _rounding(it) for it in ("floor", "ceil", "trunc")},
    **{
        getattr(np, it): _math(it, True)
        for it in ("sqrt", "log", "sin", "cos", "tan", "tanh")
    },
    **{
        getattr(np, it): _math(it)
        for it in (
            "exp2",
            "expm1",
            "log2",
            "log10",
            "log1p",
            "cbrt",
            "sinh",
            "cosh",
            "copysign",
        )
    },
    **{
        getattr(np, f"arc{it}"): _math(f"a{it}")
        for it in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}


def apply(ufunc: np.ufunc, operands: list[Number], result: np.dtype[Any]) -> Number:
    """NumPy computes each operation on float16 in float32."""
    if operands[0].dtype == np.float16:
        single = np.dtype(np.float32)
        operands = [
            it.to(single) if it.known is None else constant(it.b, it.known, single)
            for it in operands
        ]
    return FORMULAS[ufunc](*operands).to(result)
