"""Integer expressions that are linear in sizes, loop counters and unknown values."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

# Sizes and integer arguments are below 2**SIZE_BITS, so sums of them cannot overflow.
SIZE_BITS = 40

_serials = itertools.count()


@dataclass(eq=False)
class Symbol:
    """A value of type `index`."""

    ssa: str
    bits: int = 64
    # A parameter is known when the function is called. It has a Python expression,
    # and a value in the call that is being compiled.
    python: str | None = None
    example: int = 0
    # One of these holds; each is a list of expressions that are not negative.
    cases: list[list[Affine]] = field(default_factory=list)
    # Bounds in earlier symbols.
    low: Affine | None = None
    high: Affine | None = None
    # Of `max(e, 0)`, `e`: an extent that gives the same loop.
    unclamped: Affine | None = None
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def affine(self) -> Affine:
        return Affine(((self, 1),))


@dataclass(frozen=True, slots=True)
class Affine:
    """A sum of multiples of symbols, oldest first, and a constant."""

    terms: tuple[tuple[Symbol, int], ...] = ()
    constant: int = 0

    @staticmethod
    def of(value: Affine | int) -> Affine:
        return value if isinstance(value, Affine) else Affine((), value)

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        constant = self.constant + other.constant
        if not (self.terms and other.terms):
            return Affine(self.terms or other.terms, constant)
        factors = dict(self.terms)
        for symbol, factor in other.terms:
            factors[symbol] = factors.get(symbol, 0) + factor
        terms = sorted(factors.items(), key=lambda term: term[0].serial)
        return Affine(tuple(term for term in terms if term[1]), constant)

    def __mul__(self, factor: int) -> Affine:
        if factor == 1:
            return self
        terms = tuple((symbol, own * factor) for symbol, own in self.terms if factor)
        return Affine(terms, self.constant * factor)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    @property
    def symbols(self) -> list[Symbol]:
        return [symbol for symbol, _ in self.terms]

    @property
    def is_parametric(self) -> bool:
        """Whether it is known when the function is called."""
        return all(symbol.python is not None for symbol, _ in self.terms)

    @property
    def example(self) -> int:
        return self.constant + sum(it.example * factor for it, factor in self.terms)

    @property
    def bits(self) -> int:
        """Its magnitude is at most two to this power."""
        parts = (abs(factor) << symbol.bits for symbol, factor in self.terms)
        return (abs(self.constant) + sum(parts) - 1).bit_length()

    @property
    def python(self) -> str:
        return self.spell(symbol.python or "" for symbol in self.symbols)

    def spell(self, names: Iterable[str]) -> str:
        """In the syntax that Python and MLIR's affine maps share."""
        parts = [
            name if factor == 1 else f"{name} * {factor}"
            for name, (_, factor) in zip(names, self.terms)
        ]
        if self.constant or not parts:
            parts.append(str(self.constant))
        return " + ".join(parts)

    def substitute(self, values: Mapping[Symbol, Affine]) -> Affine:
        result = self
        for symbol, factor in self.terms:
            if symbol in values:
                result += (values[symbol].substitute(values) - symbol.affine) * factor
        return result

    def bound(self, sign: int) -> Affine | None:
        """A parametric bound: from above if `sign` is positive, or else from below."""
        result = self
        while not result.is_parametric:
            symbol, factor = [it for it in result.terms if it[0].python is None][-1]
            limit = symbol.high if factor * sign > 0 else symbol.low
            if limit is None:
                return None
            result += (limit - symbol.affine) * factor
        return result


ZERO = Affine()
ONE = Affine((), 1)

Index = tuple[Affine, ...]
