"""Integer operations that are not linear. Each result is a symbol, with what is known of it."""

import functools
import math
from collections.abc import Iterable

from .affine import ONE, SIZE_BITS, ZERO, Affine, Symbol
from .builder import Builder

TOO_LARGE = "an int needs more than 64 bits"


def parameter(b: Builder, python: str, example: int, hint: str = "p") -> Affine:
    """A value that Python computes before the call."""
    known = next((it for it in b.symbols.values() if it.python == python), None)
    if known is None:
        known = b.symbol(b.name(hint))
        known.python, known.example = python, example
        known.bits = SIZE_BITS if abs(example) < 2**SIZE_BITS else 63
        b.guards.add(f"abs({python}) < {2**known.bits}")
    return known.affine


def _binary(
    b: Builder, operation: str, one: Affine, other: Affine, bits: int
) -> Symbol:
    ssa = b.value(f"arith.{operation} {b.indices((one, other))} : index")
    return b.symbol(ssa, min(bits, 64))


def _equality(one: Affine, other: Affine) -> list[Affine]:
    return [one - other, other - one]


def _extreme(b: Builder, sign: int, one: Affine, other: Affine) -> Affine:
    """The greater if `sign` is 1, and the lesser if it is -1."""
    lead = (one - other) * sign
    if b.holds(lead):
        return one
    if b.holds(-lead):
        return other
    result = _binary(
        b, "maxsi" if sign > 0 else "minsi", one, other, max(one.bits, other.bits)
    )
    result.cases = [
        [*_equality(result.affine, one), lead],
        [*_equality(result.affine, other), -lead],
    ]
    bound = one if one.is_parametric else other
    if sign > 0:
        result.low, result.unclamped = bound, one if other == ZERO else None
    else:
        result.high = bound
    return result.affine


def maximum(b: Builder, one: Affine, other: Affine) -> Affine:
    return _extreme(b, 1, one, other)


def minimum(b: Builder, one: Affine, other: Affine) -> Affine:
    return _extreme(b, -1, one, other)


def least(b: Builder, one: Affine, other: Affine) -> Affine:
    """The same for two sizes that may come in either order, which one version must serve."""
    if (
        b.proves(other - one)
        or b.proves(one - other)
        or not (one - other).is_parametric
        or not one.is_parametric
    ):
        return minimum(b, one, other)
    return parameter(
        b, f"min({one.python}, {other.python})", min(one.example, other.example)
    )


def select(b: Builder, test: Affine, then: Affine, otherwise: Affine) -> Affine:
    """`then if test >= 0 else otherwise`."""
    if then == otherwise or b.holds(test):
        return then
    if b.holds(-test - 1):
        return otherwise
    result = choose(b, b.compare("sge", test, ZERO), then, otherwise)
    result.symbols[0].cases = [
        [*_equality(result, then), test],
        [*_equality(result, otherwise), -test - 1],
    ]
    return result


def choose(b: Builder, condition: str, then: Affine, otherwise: Affine) -> Affine:
    ssa = b.value(f"arith.select {condition}, {b.indices((then, otherwise))} : index")
    return b.symbol(ssa, max(then.bits, otherwise.bits)).affine


def add(b: Builder, one: Affine, other: Affine, sign: int = 1) -> Affine:
    """`one + sign * other`, as Python's."""
    total = one + other * sign
    # A counter would take days to overflow by steps of a size.
    if (
        total.bits <= 63
        or min(one.bits, other.bits) <= SIZE_BITS + 2
        and total.bits <= 65
    ):
        return total
    result = _binary(b, "addi" if sign > 0 else "subi", one, other, 64).affine
    has_fallen = b.compare("slt", result, one)
    should_fall = b.compare("slt" if sign > 0 else "sgt", other, ZERO)
    fits = b.value(f"arith.cmpi eq, {has_fallen}, {should_fall} : i1")
    b.check(fits, OverflowError, TOO_LARGE)
    return result


def multiply(b: Builder, one: Affine, other: Affine, checked: bool = False) -> Affine:
    """A `checked` product is Python's; any other is known to fit."""
    if one.is_parametric and other.terms or not one.terms:
        one, other = other, one
    is_safe = not checked or one.bits + other.bits <= 63
    if not other.terms and (is_safe or abs(other.constant) <= 1):
        return one * other.constant
    if one.is_parametric and abs(one.example * other.example) < 2**63:
        python = f"(({one.python}) * ({other.python}))"
        return parameter(b, python, one.example * other.example)
    result = _binary(b, "muli", one, other, one.bits + other.bits)
    if not one.is_parametric and _bound_product(b, result, one, other):
        return result.affine
    if not is_safe:
        # The rounded product errs by far less than the margin, which refuses a few that fit.
        wide = [
            b.value(f"arith.index_cast {b.index(it)} : index to i64")
            for it in (one, other)
        ]
        reals = ", ".join(b.value(f"arith.sitofp {it} : i64 to f64") for it in wide)
        require_int64(b, b.value(f"arith.mulf {reals} : f64"))
    return result.affine


def require_int64(b: Builder, estimate: str) -> None:
    limit = b.constant(f"{2.0**63 * (1 - 2.0**-50):.17e} : f64")
    magnitude = b.value(f"math.absf {estimate} : f64")
    b.check(
        b.value(f"arith.cmpf olt, {magnitude}, {limit} : f64"), OverflowError, TOO_LARGE
    )


def _bound_product(b: Builder, result: Symbol, one: Affine, other: Affine) -> bool:
    """Bounds a product by those of its factors, so that `a[i * n + j]` needs no check."""
    ranges = [(each.bound(-1), each.bound(1)) for each in (one, other)]
    (low, high), (other_low, other_high) = ranges
    if low is None or high is None or other_low is None or other_high is None:
        return False
    largest = max(abs(high.example), abs(low.example)) * max(
        abs(other_high.example), abs(other_low.example)
    )
    if largest >= 2**SIZE_BITS or not b.guards.holds([low, other_low], ()):
        return False
    result.low, result.high = multiply(b, low, other_low), multiply(b, high, other_high)
    result.cases = [[result.affine - result.low, result.high - result.affine]]
    result.bits = result.high.bits
    return True


def product(b: Builder, factors: Iterable[Affine]) -> Affine:
    return functools.reduce(functools.partial(multiply, b), factors, ONE)


def nonzero(b: Builder, value: Affine, error: type[Exception], message: str) -> Affine:
    """Raises for zero. The result is safe to divide by even in code that runs on after that."""
    if b.holds(value - 1) or b.holds(-value - 1):
        return value
    is_valid = b.compare("ne", value, ZERO)
    b.check(is_valid, error, message)
    return choose(b, is_valid, value, ONE)


def divide(b: Builder, dividend: Affine, divisor: Affine) -> tuple[Affine, Affine]:
    """Python's `divmod`."""
    if not divisor.terms and divisor.constant > 0:
        quotient = _divide_by_constant(b, dividend, divisor.constant)
        remainder = dividend - quotient * divisor.constant
        if remainder.bits <= 63:
            return quotient, remainder
    is_positive = b.holds(divisor - 1)
    if (
        dividend.is_parametric
        and divisor.is_parametric
        and b.guards.holds([divisor - 1], ())
    ):
        one, other = f"({dividend.python})", f"({divisor.python})"
        return (
            parameter(b, f"({one} // {other})", dividend.example // divisor.example),
            parameter(b, f"({one} % {other})", dividend.example % divisor.example),
        )
    divisor = nonzero(
        b, divisor, ZeroDivisionError, "integer division or modulo by zero"
    )
    floor = _binary(b, "floordivsi", dividend, divisor, dividend.bits).affine
    multiple = _binary(b, "muli", floor, divisor, 64).affine
    rest = _binary(b, "subi", dividend, multiple, divisor.bits)
    if is_positive:
        b.block.facts += [rest.affine, divisor - 1 - rest.affine]
    return floor, rest.affine


def _divide_by_constant(b: Builder, dividend: Affine, divisor: int) -> Affine:
    if math.gcd(divisor, *(factor for _, factor in dividend.terms)) == divisor:
        terms = tuple((symbol, factor // divisor) for symbol, factor in dividend.terms)
        return Affine(terms, dividend.constant // divisor)
    if dividend.is_parametric:
        python = f"(({dividend.python}) // {divisor})"
        return parameter(b, python, dividend.example // divisor)
    bits = dividend.bits - divisor.bit_length() + 1
    result = _binary(b, "floordivsi", dividend, Affine.of(divisor), max(bits, 1))
    remainder = dividend - result.affine * divisor
    result.cases = [[remainder, -remainder + (divisor - 1)]]
    return result.affine


def count(b: Builder, start: Affine, stop: Affine, step: Affine) -> Affine:
    """The length of a range whose step is not zero, or else a negative number."""
    distance = select(b, step, stop - start, start - stop)
    stride = select(b, step, step, -step)
    return divide(b, distance + stride - 1, stride)[0]
