"""Writes one MLIR function as text, and keeps what is known at each point of it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from .affine import ZERO, Affine, Index, Symbol
from .guards import Guards
from .source import Location
from .values import Buffer, View


@dataclass(eq=False)
class Block:
    lines: list[str] = field(default_factory=list)
    # The results of its operations that have no effect, by their text.
    results: dict[str, str] = field(default_factory=dict)
    # Expressions that are not negative from here on.
    facts: list[Affine] = field(default_factory=list)
    # What it must free or hand on, each with the token at which it is the owner.
    owned: list[tuple[Buffer, Affine]] = field(default_factory=list)
    has_effects: bool = False


@dataclass(frozen=True)
class Check:
    """The exception that a `cf.assert` stands for."""

    error: type[BaseException]
    message: str
    location: Location


class Builder:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.constants = Block()
        # What depends on the parameters alone.
        self.prologue = Block()
        self.body = Block()
        self.blocks = [self.constants, self.prologue, self.body]
        self.guards = Guards()
        self.checks: list[Check] = []
        self.symbols: dict[str, Symbol] = {}
        self.locations: dict[Location, int] = {}
        # Origins of buffers: those that are written, and pairs of arguments that overlap.
        self.written: dict[int, Location] = {}
        self.overlaps: set[tuple[int, int]] = set()
        # The origins of each copy that NumPy may make a view, and of what it was made from.
        self.snapshots: list[tuple[frozenset[int], frozenset[int]]] = []
        self.outdated: set[int] = set()
        # While an assignment is emitted: its loads, and the views that are read from copies.
        self.loads: list[tuple[View, Index]] = []
        self.copies: dict[View, View] = {}
        self._numbers = itertools.count(1)
        self._names: set[str] = set()

    @property
    def block(self) -> Block:
        return self.blocks[-1]

    def number(self) -> int:
        return next(self._numbers)

    def name(self, hint: str = "") -> str:
        """A new SSA name. `explain` shows those of arrays and counters."""
        if not (hint.isascii() and hint.isidentifier()):
            return f"%{self.number()}"
        name = hint
        while name in self._names:
            name = f"{hint}_{self.number()}"
        self._names.add(name)
        return f"%{name}"

    def locate(self, text: str) -> str:
        number = self.locations.setdefault(self.location, len(self.locations))
        return f"{text} loc(#l{number})"

    def emit(self, text: str) -> None:
        self.block.lines.append(self.locate(text))
        self.block.has_effects = True

    @contextmanager
    def at(self, location: Location) -> Iterator[None]:
        """After an exception, the builder is left at the innermost location."""
        outer, self.location = self.location, location
        yield
        self.location = outer

    def effect(self, text: str) -> str:
        """The result of an operation that must stay where it is."""
        name = self.name()
        self.emit(f"{name} = {text}")
        return name

    def value(self, text: str, block: Block | None = None) -> str:
        """The result of an operation with no effect."""
        block = block or self.block
        for each in self.blocks[: self.blocks.index(block) + 1]:
            if text in each.results:
                return each.results[text]
        name = block.results[text] = self.name()
        block.lines.append(self.locate(f"{name} = {text}"))
        return name

    def constant(self, text: str) -> str:
        return self.value(f"arith.constant {text}", self.constants)

    def index(self, expression: Affine) -> str:
        """Its value, of type `index`."""
        if not expression.terms:
            return self.constant(f"{expression.constant} : index")
        block = self.prologue if expression.is_parametric else None
        total = None
        for symbol, factor in sorted(expression.terms, key=lambda term: term[1] < 0):
            term = symbol.ssa
            if abs(factor) != 1:
                scale = self.index(Affine.of(abs(factor)))
                term = self.value(f"arith.muli {term}, {scale} : index", block)
            if total or factor < 0:
                operation = "addi" if factor > 0 else "subi"
                left = total or self.index(ZERO)
                term = self.value(f"arith.{operation} {left}, {term} : index", block)
            total = term
        assert total
        if expression.constant:
            constant = self.index(Affine.of(expression.constant))
            total = self.value(f"arith.addi {total}, {constant} : index", block)
        return total

    def indices(self, expressions: Iterable[Affine]) -> str:
        return ", ".join(map(self.index, expressions))

    def symbol(self, ssa: str, bits: int = 64) -> Symbol:
        if ssa not in self.symbols:
            self.symbols[ssa] = Symbol(ssa, bits)
        return self.symbols[ssa]

    @contextmanager
    def inside(self, block: Block | None = None) -> Iterator[Block]:
        """Emits into `block` or a new one, which only `region_op` makes part of the function."""
        self.blocks.append(block or Block())
        location = self.location
        try:
            yield self.block
        finally:
            self.blocks.pop()
        self.location = location

    def splice(self, block: Block) -> None:
        self.block.lines += block.lines
        self.block.owned += block.owned
        self.block.has_effects |= block.has_effects

    def region_op(self, count: int, *parts: str | Block) -> list[str]:
        """Emits an operation from its text and its blocks. Returns its `count` results."""
        results = [self.name() for _ in range(count)]
        lines = [f"{', '.join(results)} = " if results else ""]
        for part in parts:
            if isinstance(part, str):
                lines[-1] += part
            else:
                lines[-1] += " {"
                lines += [*(f"  {line}" for line in part.lines), "}"]
        self.block.lines += lines[:-1]
        self.emit(lines[-1])
        return results

    def terminate(self, values: Sequence[str], types: Sequence[str]) -> None:
        operands = f" {', '.join(values)} : {', '.join(types)}" if values else ""
        self.emit(f"scf.yield{operands}")

    @property
    def facts(self) -> list[Affine]:
        return [fact for block in self.blocks for fact in block.facts]

    def proves(self, goal: Affine) -> bool:
        return self.guards.proves(goal, self.facts)

    def holds(self, *goals: Affine) -> bool:
        return self.guards.holds(goals, self.facts)

    def equal(self, one: Affine, other: Affine) -> bool:
        return one == other or self.guards.equal(one, other, self.facts)

    def compare(self, predicate: str, one: Affine, other: Affine) -> str:
        return self.value(
            f"arith.cmpi {predicate}, {self.indices((one, other))} : index"
        )

    def check(self, condition: str, error: type[BaseException], message: str) -> None:
        """Raises `error` at run time unless `condition` is true."""
        if any(f"assert {condition}" in block.results for block in self.blocks):
            return
        self.block.results[f"assert {condition}"] = ""
        self.emit(f'cf.assert {condition}, "check {len(self.checks)}"')
        self.checks.append(Check(error, message, self.location))

    def require(self, goal: Affine, error: type[BaseException], message: str) -> None:
        """Raises `error` at run time if `goal` is negative."""
        if not self.holds(goal):
            self.check(self.compare("sge", goal, ZERO), error, message)
            self.block.facts.append(goal)

    def may_alias(self, one: Buffer, other: Buffer) -> bool:
        if one is other:
            return True
        if other in one.distinct:
            return False
        pairs = itertools.product(one.origins, other.origins)
        return any(pair[0] == pair[1] or pair in self.overlaps for pair in pairs)
