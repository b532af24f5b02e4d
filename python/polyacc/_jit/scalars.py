"""Numbers: their conversions, and operators on them for writing formulas."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import integers
from .affine import Affine
from .builder import Builder
from .values import (
    BOOL,
    FLOAT,
    INT,
    DType,
    Scalar,
    Unsupported,
    Value,
    dtype_of,
    is_number,
    is_python,
    kind_of,
    mlir_type,
)


@dataclass(frozen=True)
class Number:
    """An SSA value. Each operator is one instruction, and a literal takes its type."""

    b: Builder
    dtype: DType
    ssa: str
    # Its value, if that is a constant.
    known: Any = None

    @property
    def type(self) -> str:
        return mlir_type(self.dtype)

    @property
    def scalar(self) -> Scalar:
        return Scalar(self.dtype, self.ssa)

    def like(self, value: Number | complex) -> Number:
        return (
            value if isinstance(value, Number) else constant(self.b, value, self.dtype)
        )

    def apply(
        self, operation: str, *others: Number | complex, to: DType | None = None
    ) -> Number:
        operands = ", ".join([self.ssa, *(self.like(it).ssa for it in others)])
        ssa = self.b.value(f"{operation} {operands} : {self.type}")
        return Number(self.b, self.dtype if to is None else to, ssa)

    def convert(self, operation: str, dtype: DType) -> Number:
        ssa = self.b.value(
            f"arith.{operation} {self.ssa} : {self.type} to {mlir_type(dtype)}"
        )
        return Number(self.b, dtype, ssa)

    def _arithmetic(self, name: str, other: Number | complex) -> Number:
        spelling = {"f": "arith.{}f", "c": "complex.{}"}.get(
            self.dtype.kind, "arith.{}i"
        )
        return self.apply(spelling.format(name), other)

    def __add__(self, other: Number | complex) -> Number:
        return self._arithmetic("add", other)

    def __sub__(self, other: Number | complex) -> Number:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Number | complex) -> Number:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Number | complex) -> Number:
        return self._arithmetic("div", other)

    def __neg__(self) -> Number:
        if self.dtype.kind in "fc":
            return self.apply("arith.negf" if self.dtype.kind == "f" else "complex.neg")
        return self.like(0) - self

    def __and__(self, other: Number | int) -> Number:
        return self.apply("arith.andi", other)

    def __or__(self, other: Number | int) -> Number:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Number | int) -> Number:
        return self.apply("arith.xori", other)

    def __invert__(self) -> Number:
        return self ^ self.like(np.invert(self.dtype.type(0)))

    def compare(self, relation: str, other: Number | complex) -> Number:
        """`relation` is `eq`, `ne`, `lt`, `le`, `gt` or `ge`."""
        match self.dtype.kind, relation:
            case "c", "eq" | "ne":
                return self.apply(
                    "complex.eq" if relation == "eq" else "complex.neq", other, to=BOOL
                )
            case "c", _:
                raise Unsupported("complex numbers cannot be ordered")
            case "f", _:
                operation = f"arith.cmpf {'u' if relation == 'ne' else 'o'}{relation},"
            case _, "eq" | "ne":
                operation = f"arith.cmpi {relation},"
            case kind, _:
                operation = f"arith.cmpi {'s' if kind == 'i' else 'u'}{relation},"
        return self.apply(operation, other, to=BOOL)

    def where(self, condition: Number, otherwise: Number | complex) -> Number:
        return self.apply(f"arith.select {condition.ssa},", otherwise)

    def part(self, name: str) -> Number:
        """`re` or `im`."""
        return self.apply(f"complex.{name}", to=np.finfo(self.dtype).dtype)

    def to(self, dtype: DType) -> Number:
        """As `astype` converts."""
        source, target = self.dtype.kind, dtype.kind
        if self.type == mlir_type(dtype):
            return Number(self.b, dtype, self.ssa)
        if target == "b":
            return self.compare("ne", 0)
        if target == "c":
            parts = (
                (self.part("re"), self.part("im"))
                if source == "c"
                else (self, self.like(0))
            )
            return complex_number(*parts, dtype)
        if source == "c":
            return self.part("re").to(dtype)
        is_wider = dtype.itemsize > self.dtype.itemsize or source == "b"
        sign = "s" if source == "i" else "u"
        if target == "f":
            same_kind = "extf" if is_wider else "truncf"
            return self.convert(same_kind if source == "f" else f"{sign}itofp", dtype)
        if source == "f":
            return self._truncate(dtype)
        return self.convert(f"ext{sign}i" if is_wider else "trunci", dtype)

    def _truncate(self, dtype: DType) -> Number:
        """Out of range, MLIR's conversion is poison. This gives what NumPy does on x86-64."""
        wide = INT if dtype.itemsize == 8 or dtype == np.uint32 else np.dtype(np.int32)
        real, limit = self.to(FLOAT), -float(np.iinfo(wide).min)
        fits = real.apply("math.absf").compare("lt", limit)
        result = real.where(fits, -limit).convert("fptosi", wide).to(dtype)
        if dtype != np.uint64:
            return result
        is_high = real.compare("ge", limit) & real.compare("lt", 2 * limit)
        return real.where(is_high, 0).convert("fptoui", dtype).where(is_high, result)


def complex_number(real: Number, imaginary: Number, dtype: DType) -> Number:
    parts = ", ".join(it.to(np.finfo(dtype).dtype).ssa for it in (real, imaginary))
    return Number(
        real.b, dtype, real.b.value(f"complex.create {parts} : {mlir_type(dtype)}")
    )


def constant(b: Builder, value: Value, dtype: DType) -> Number:
    with np.errstate(all="ignore"):
        known = (
            np.array(value, dtype)
            if is_python(value)
            else np.array(value).astype(dtype)
        )
    if dtype.kind == "c":
        parts = [constant(b, it[()], it.dtype) for it in (known.real, known.imag)]
        return Number(
            b, dtype, complex_number(parts[0], parts[1], dtype).ssa, known.item()
        )
    if dtype.kind == "b":
        text = "true" if known else "false"
    elif dtype.kind != "f":
        text = f"{known.view(f'i{dtype.itemsize}')} : {mlir_type(dtype)}"
    elif np.isfinite(known):
        text = f"{float(known):.17e} : {mlir_type(dtype)}"
    else:
        text = f"{known.view(f'u{dtype.itemsize}'):#x} : {mlir_type(dtype)}"
    return Number(b, dtype, b.constant(text), known.item())


def number(b: Builder, value: Value, dtype: DType | None = None) -> Number:
    """`value` in `dtype`, or in its own. A Python int must fit, as NumPy demands."""
    own = dtype_of(value)
    dtype = own if dtype is None else dtype
    if not is_number(value):
        raise Unsupported(f"expected a number, not {kind_of(value)}")
    if not isinstance(value, Scalar):
        return constant(b, value, dtype)
    if isinstance(value.value, str):
        return Number(b, own, value.value).to(dtype)
    if value.is_python and dtype.kind in "iu":
        for margin in margins(value.value, dtype):
            b.require(
                margin, OverflowError, f"Python integer out of bounds for {dtype}"
            )
    narrow = dtype if dtype.kind in "iu" else INT
    ssa = b.value(
        f"arith.index_cast {b.index(value.value)} : index to {mlir_type(narrow)}"
    )
    return Number(b, narrow, ssa).to(dtype)


def margins(expression: Affine, dtype: DType) -> list[Affine]:
    """None is negative if `expression` fits in an integer type."""
    limits = np.iinfo(dtype)
    if dtype.itemsize == 8:
        return [expression] if dtype.kind == "u" else []
    return [expression - limits.min, -expression + limits.max]


def affine(b: Builder, value: Value) -> Affine:
    """An integer for a subscript, a size or a bound."""
    if not is_number(value) or dtype_of(value).kind not in "iub":
        kind = f"a {dtype_of(value)}" if is_number(value) else kind_of(value)
        raise TypeError(f"{kind} cannot be interpreted as an integer")
    if not isinstance(value, Scalar):
        if not -(2**63) <= int(value) < 2**63:
            raise Unsupported(integers.TOO_LARGE)
        return Affine.of(int(value))
    if isinstance(value.value, Affine):
        return value.value
    wide = number(b, value, INT)
    if value.dtype == np.uint64:
        b.check(wide.compare("ge", 0).ssa, OverflowError, integers.TOO_LARGE)
    ssa = b.value(f"arith.index_cast {wide.ssa} : i64 to index")
    symbol = b.symbol(ssa, 8 * value.dtype.itemsize)
    if value.dtype.kind != "i":
        symbol.cases = [[symbol.affine]]
    return symbol.affine


def known_int(b: Builder, value: Value) -> int:
    """An integer that shapes the code, such as an axis. Each value gets its own version."""
    expression = affine(b, value)
    if not expression.is_parametric:
        raise Unsupported("this integer must be a constant or an argument")
    b.equal(expression, Affine.of(expression.example))
    return expression.example


def python_number(value: Number) -> Value:
    """As `item` converts."""
    if value.dtype.kind in "iu":
        return Scalar(INT, affine(value.b, value.scalar), True)
    dtype = dtype_of(value.dtype.type(0).item())
    return Scalar(dtype, value.to(dtype).ssa, True)


def weak_type(value: Value) -> Any:
    """What `ufunc.resolve_dtypes` takes for an operand."""
    dtype = dtype_of(value)
    return (
        {"i": int, "f": float, "c": complex}.get(dtype.kind, dtype)
        if is_python(value)
        else dtype
    )


def result_type(*values: Value) -> DType:
    types = map(weak_type, values)
    return np.result_type(*(it(0) if isinstance(it, type) else it for it in types))


def common_type(b: Builder, one: Value, other: Value) -> DType:
    """For a variable that may hold either. A Python int that may not fit keeps its own."""
    dtype = result_type(one, other)
    for value in (one, other):
        is_narrowed = (
            is_python(value) and dtype_of(value) == INT != dtype and dtype.kind in "iu"
        )
        if is_narrowed and not b.holds(*margins(affine(b, value), dtype)):
            return INT
    return dtype
