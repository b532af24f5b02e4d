"""`for` and `while` statements."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from . import iteration, joins, liveness, memory
from .affine import Affine
from .builder import Block
from .joins import Join
from .liveness import Names
from .scalars import number
from .values import Iteration, Value, python_int

if TYPE_CHECKING:
    from .expressions import Condition
    from .statements import Frame

# Whether to skip the rest of the iteration, to leave the loop, and to leave the function.
SKIP, BREAK, RETURN, RESULT = "$skip", "$break", "$return", "$result"


def run(frame: Frame, node: ast.For | ast.While, live: Names) -> None:
    Loop(frame, node, live).run()


class Loop:
    def __init__(self, frame: Frame, node: ast.For | ast.While, live: Names) -> None:
        self.frame, self.b, self.node, self.live = frame, frame.b, node, live
        head = node.target if isinstance(node, ast.For) else node.test
        exposed = liveness.summary(node.body).exposed - liveness.writes(head)
        self.live_inside = (
            live
            | liveness.summary(node.orelse).exposed
            | exposed
            | liveness.reads(head)
        )
        written = liveness.writes(head, *node.body) & self.live_inside
        self.names = [*sorted(written), BREAK, RETURN, RESULT]
        self.join = Join(self.b)

    def run(self) -> None:
        frame, node = self.frame, self.node
        items = (
            iteration.over(self.b, frame.evaluator.value(node.iter))
            if isinstance(node, ast.For)
            else None
        )
        outer, frame.loop_live = frame.loop_live, self.live_inside
        if isinstance(items, tuple):
            self._unrolled(items)
        else:
            self._rolled(items)
        frame.loop_live = outer
        has_broken, has_returned = frame.variables[BREAK], frame.variables[RETURN]
        frame.variables.update({SKIP: has_returned, BREAK: has_returned})
        if node.orelse:
            frame.branch(
                has_broken,
                lambda: None,
                lambda: frame.run(node.orelse, self.live),
                self.live,
            )

    def _iterate(self, item: Value) -> None:
        if isinstance(self.node, ast.For):
            self.frame.assign(self.node.target, item)
        self.frame.run(self.node.body, self.live_inside)
        self.frame.variables[SKIP] = False

    def _unrolled(self, items: Sequence[Value]) -> None:
        for item in items:
            has_broken = self.frame.variables[BREAK]
            self.frame.branch(
                has_broken,
                lambda: None,
                partial(self._go_on, item),
                self.live_inside,
            )

    def _go_on(self, item: Value) -> None:
        self.frame.variables.update({BREAK: False, RETURN: False, RESULT: joins.UNUSED})
        self._iterate(item)

    def _enter(self, before: dict[str, Value]) -> list[str]:
        """Binds the carried variables to new arguments of the current block."""
        arguments = [self.b.name() for _ in self.join.types]
        self.frame.variables = before | dict(
            zip(self.names, self.join.receive(arguments))
        )
        return arguments

    def _rolled(self, items: Iteration | None) -> None:
        b, frame, join, names = self.b, self.frame, self.join, self.names
        before = frame.variables
        initial, is_changing = frame.outgoing(names), True
        join.admit(names, initial, before)
        # The body is traced again until the forms of its variables are stable.
        while is_changing:
            with b.inside() as body:
                arguments = self._enter(before)
                counter = item = None
                if items:
                    counter = memory.counter(
                        b, items.first, items.end, self._counter_name()
                    )
                    item = items.item(counter)
                else:
                    self._assume_test()
                self._go_on(item)
                final = frame.outgoing(names)
                is_changing = join.admit(names, final, before)
            is_changing |= join.admit(names, initial, before)
        may_break = frame.variables[BREAK] is not False
        with b.inside(body):
            sent = join.send(final, True)
        given = join.send(initial, False)
        if items and counter and not may_break:
            results = self._for(items, counter, body, (given, arguments, sent))
        else:
            results = self._while(
                items, counter, body, (given, arguments, sent), before
            )
        frame.variables = before | dict(zip(names, join.receive(results)))

    def _counter_name(self) -> str:
        target = getattr(self.node, "target", None)
        return target.id if isinstance(target, ast.Name) else "i"

    def _assume_test(self) -> None:
        """In the body, what a test with no effects tells of the variables."""
        assert isinstance(self.node, ast.While)
        with self.b.inside() as block:
            condition = self.frame.evaluator.test(self.node.test)
        if not (block.has_effects or isinstance(condition, bool)):
            self.b.splice(block)
            self.b.block.facts += condition.if_true

    def _for(
        self,
        items: Iteration,
        counter: Affine,
        body: Block,
        carried: tuple[list[str], ...],
    ) -> list[str]:
        b, types = self.b, self.join.types
        given, arguments, sent = carried
        header = memory.for_header(b, counter, items.first, items.end)
        with b.inside(body):
            b.terminate(sent, types)
        if types:
            header += f" iter_args({_pairs(arguments, given)}) -> ({', '.join(types)})"
        return b.region_op(len(types), header, body)

    def _while(
        self,
        items: Iteration | None,
        counter: Affine | None,
        body: Block,
        carried: tuple[list[str], ...],
        before: dict[str, Value],
    ) -> list[str]:
        b, evaluator, types = self.b, self.frame.evaluator, self.join.types
        given, arguments, sent = carried
        with b.inside() as head:
            tested = self._enter(before)
            # The body, or the code after the loop, frees the carried arrays.
            head.owned.clear()
            position = b.symbol(b.name()).affine

            def test() -> Condition:
                if items:
                    return evaluator.truth(
                        evaluator.operate(
                            ast.Lt(), python_int(position), python_int(items.end)
                        )
                    )
                assert isinstance(self.node, ast.While)
                return evaluator.test(self.node.test)

            has_broken = self.frame.variables[BREAK]
            condition = evaluator.short_circuit(
                True, [lambda: evaluator.negate(has_broken), test]
            )
            ssa = number(b, condition).ssa
            joins.release(b, [])
        if items and counter:
            with b.inside(body):
                sent = [*sent, b.index(counter + 1)]
            given, arguments = (
                [*given, b.index(items.first)],
                [*arguments, b.index(counter)],
            )
            tested, types = [*tested, b.index(position)], [*types, "index"]
        listed = ", ".join(types)
        with b.inside(head):
            b.emit(
                f"scf.condition({ssa})"
                + (f" {', '.join(tested)} : {listed}" if types else "")
            )
        with b.inside(body):
            b.terminate(sent, types)
        body.lines.insert(
            0,
            f"^body({', '.join(f'{it}: {own}' for it, own in zip(arguments, types))}):",
        )
        header = f"scf.while ({_pairs(tested, given)}) : ({listed}) -> ({listed})"
        return b.region_op(len(types), header, head, " do", body)


def _pairs(names: Sequence[str], values: Sequence[str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in zip(names, values))
