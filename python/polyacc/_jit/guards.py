"""Answers questions about sizes and subscripts, by proof or by a test before each call.

Is this slice within its array in every iteration? Fourier-Motzkin elimination of
the loop counters leaves a condition on the parameters. If that is true of the call
being compiled, it becomes a guard of the compiled version, and the code needs no check.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

from .affine import ZERO, Affine, Symbol

# Past these, a question is answered with "not known".
MAX_CASES = 32
MAX_CONSTRAINTS = 64


class Guards:
    def __init__(self) -> None:
        # Python expressions. Later ones may divide by what earlier ones have tested.
        self.tests: dict[str, None] = {}
        # Parameters that the guards have tied to earlier ones.
        self.values: dict[Symbol, Affine] = {}

    def add(self, test: str) -> None:
        self.tests[test] = None

    def is_zero(self, expression: Affine) -> bool:
        return expression.substitute(self.values) == ZERO

    def proves(self, goal: Affine, facts: Sequence[Affine]) -> bool:
        """Whether `goal >= 0` follows from `facts`, with no new guard."""
        return _violations(goal.substitute(self.values), facts) == []

    def holds(self, goals: Iterable[Affine], facts: Sequence[Affine]) -> bool:
        """Whether no goal is negative, in any call that passes the guards."""
        violations: list[list[Affine]] = []
        for goal in goals:
            goal = goal.substitute(self.values)
            is_evident = goal.is_parametric and goal.example >= 0
            found = _violations(goal, () if is_evident else facts)
            if found is None or [] in found:
                return False
            violations += found
        tests = [" or ".join(f"{it.python} < 0" for it in own) for own in violations]
        if any(all(it.example >= 0 for it in own) for own in violations):
            # Calls for which it does hold get a version of their own, with no check.
            self.add(f"not (({') and ('.join(tests)}))")
            return False
        for test in tests:
            self.add(test)
        return True

    def equal(self, one: Affine, other: Affine, facts: Sequence[Affine]) -> bool:
        difference = (one - other).substitute(self.values)
        if not difference.terms:
            return difference.constant == 0
        if not difference.is_parametric or difference.example != 0:
            return self.holds([difference, -difference], facts)
        self.add(f"{difference.python} == 0")
        symbol, factor = difference.terms[-1]
        if abs(factor) == 1:
            self.values[symbol] = symbol.affine - difference * factor
        return True


def _violations(goal: Affine, facts: Sequence[Affine]) -> list[list[Affine]] | None:
    """Sets of parameters, outside all of which `goal >= 0`. None if that is too hard."""
    if not goal.terms and goal.constant >= 0:
        return []
    constraints, choices = _relevant(goal, facts)
    if math.prod(map(len, choices)) > MAX_CASES:
        return None
    found = []
    try:
        for cases in itertools.product(*choices):
            left = _project([-goal - 1, *constraints, *itertools.chain(*cases)], False)
            if left is not None and _is_possible(left):
                found.append(left)
    except OverflowError:
        return None
    return found


def _relevant(
    goal: Affine, facts: Sequence[Affine]
) -> tuple[list[Affine], list[list[list[Affine]]]]:
    """The facts, and the cases of the symbols, that `goal` is connected to."""
    taken = [fact for fact in facts if fact.is_parametric]
    others = [fact for fact in facts if not fact.is_parametric]
    choices, seen, pending = [], set(), goal.symbols
    for symbol in pending:
        if symbol in seen or symbol.python is not None:
            continue
        seen.add(symbol)
        own = [fact for fact in others if symbol in fact.symbols]
        taken += own
        if symbol.cases:
            choices.append(symbol.cases)
        for fact in itertools.chain(own, *symbol.cases):
            pending += fact.symbols
    return taken, choices


def _is_possible(constraints: list[Affine]) -> bool:
    symbols = dict.fromkeys(it for own in constraints for it in own.symbols)
    lows = [it.affine - it.low for it in symbols if it.low is not None]
    return _project(constraints + lows, True) is not None


def _project(constraints: list[Affine], parameters_too: bool) -> list[Affine] | None:
    """Eliminates symbols, newest first. None if the constraints have no solution."""
    while True:
        tightest: dict[tuple[tuple[Symbol, int], ...], int] = {}
        for each in constraints:
            if not each.terms:
                if each.constant < 0:
                    return None
                continue
            divisor = math.gcd(*(factor for _, factor in each.terms))
            terms = tuple((symbol, factor // divisor) for symbol, factor in each.terms)
            constant = each.constant // divisor
            tightest[terms] = min(constant, tightest.get(terms, constant))
        if len(tightest) > MAX_CONSTRAINTS:
            raise OverflowError
        constraints = [Affine(*each) for each in tightest.items()]
        symbols = [
            symbol
            for terms in tightest
            for symbol, _ in terms
            if parameters_too or symbol.python is None
        ]
        if not symbols:
            return constraints
        newest = max(symbols, key=lambda symbol: symbol.serial)
        factors = [(dict(each.terms).get(newest, 0), each) for each in constraints]
        constraints = [each for factor, each in factors if factor == 0] + [
            lower * -down + upper * up
            for up, lower in factors
            if up > 0
            for down, upper in factors
            if down < 0
        ]
