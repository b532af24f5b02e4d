"""Runs the statements of one call of a Python function, and emits its control flow.

`scf` has no jumps, so `break`, `continue` and `return` set flags. Those are variables
like any other, whose names no Python variable can have.
"""

import ast
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from types import FunctionType

from . import elementwise, indexing, iteration, liveness, loops, memory, prelude
from .expressions import OPERATORS, Condition, Evaluator
from .inputs import Inputs
from .joins import UNBOUND, UNUSED, Join
from .liveness import NONE, Names
from .loops import BREAK, RESULT, RETURN, SKIP
from .scalars import number
from .source import Location, syntax
from .values import (
    ARRAYS,
    Listed,
    Unsupported,
    Value,
    View,
    is_known,
    kind_of,
)

# The result of a conditional expression, and whether every path to here has raised.
VALUE, RAISED = "$value", "$raised"


class Frame:
    def __init__(
        self, inputs: Inputs, function: FunctionType, callers: tuple[FunctionType, ...]
    ) -> None:
        self.b, self.inputs, self.function = inputs.b, inputs, function
        self.stack = (*callers, function)
        self.variables: dict[str, Value] = {
            SKIP: False,
            BREAK: False,
            RETURN: False,
            RESULT: UNUSED,
        }
        self.evaluator = Evaluator(self)
        # What is live where the innermost loop goes on or ends. None outside loops.
        self.loop_live: Names | None = None

    def callee(self, function: FunctionType) -> "Frame":
        if function in self.stack and function.__module__ != prelude.__name__:
            raise Unsupported("recursion is not supported")
        return Frame(self.inputs, function, self.stack)

    def call(self, arguments: dict[str, Value]) -> Value:
        definition = syntax(self.function)
        self.variables.update(arguments)
        end = ast.copy_location(ast.Return(None), definition)
        self.run([*definition.body, end], NONE)
        return None if self.variables[RESULT] is UNUSED else self.variables[RESULT]

    def at(self, node: ast.expr | ast.stmt) -> AbstractContextManager[None]:
        """The prelude's code stays at the line that called it."""
        if self.function.__module__ == prelude.__name__:
            return self.b.at(self.b.location)
        file = self.function.__code__.co_filename
        return self.b.at(Location(file, node.lineno, node.col_offset + 1))

    def run(self, statements: Sequence[ast.stmt], live: Names) -> None:
        for position, statement in enumerate(statements):
            skips, rest = self.variables[SKIP], statements[position + 1 :]
            if skips is True:
                return
            with self.at(statement):
                if skips is not False:
                    resume = partial(self._resume, [statement, *rest], live)
                    return self.branch(skips, self._skipped, resume, live)
                if isinstance(statement, ast.If) and any(
                    map(liveness.always_exits, (statement.body, statement.orelse))
                ):
                    # The rest belongs to the branch that stays, whose condition then holds in it.
                    return self._if(statement, rest, live)
                after = liveness.before(rest, live)
                if liveness.exits(statement):
                    after |= self.loop_live or NONE
                self._statement(statement, after)
                self._refuse_outdated(after)

    def _skipped(self) -> None:
        self.variables[SKIP] = True
        if self.loop_live is None:
            self.variables[RETURN] = True

    def _resume(self, statements: Sequence[ast.stmt], live: Names) -> None:
        self.variables.update(
            {SKIP: False, BREAK: False, RETURN: False, RESULT: UNUSED}
        )
        self.run(statements, live)

    def _refuse_outdated(self, live: Names) -> None:
        for name in live if self.b.outdated else ():
            value = self.variables.get(name)
            if isinstance(value, View) and value.buffer.origins & self.b.outdated:
                raise Unsupported(memory.VIEW_OR_COPY)

    def _statement(self, statement: ast.stmt, live: Names) -> None:
        b, evaluator = self.b, self.evaluator
        match statement:
            case ast.Assign([ast.Subscript() as target], value):
                self.assign(target, evaluator.value(value))
            case ast.Assign(targets, value):
                result = elementwise.in_memory(b, evaluator.value(value))
                for each in targets:
                    self.assign(each, result)
            case ast.AnnAssign(target, _, value):
                if value:
                    self.assign(target, evaluator.value(value))
            case ast.AugAssign(target, op, value):
                self._update(target, op, value)
            case ast.Expr(value):
                elementwise.in_memory(b, evaluator.value(value))
            case ast.If(test, [ast.Raise(ast.expr() as exception, None) as only], []):
                unless = evaluator.negate(evaluator.test(test))
                with self.at(only):
                    self._raise(exception, unless)
            case ast.If():
                self._if(statement, [], live)
            case ast.For() | ast.While():
                loops.run(self, statement, live)
            case ast.Return(value):
                result = value and evaluator.value(value)
                self.variables.update(
                    {SKIP: True, BREAK: True, RETURN: True, RESULT: result}
                )
            case ast.Break() | ast.Continue():
                self.variables.update(
                    {SKIP: True, BREAK: isinstance(statement, ast.Break)}
                )
            case ast.Assert(test, message):
                self._assert(
                    evaluator.test(test), AssertionError, [message] if message else []
                )
            case ast.Raise(ast.expr() as exception, None):
                self._raise(exception, False)
            case ast.Pass():
                pass
            case _:
                raise Unsupported(
                    f"this kind of statement ({type(statement).__name__}) is not supported"
                )

    def _raise(self, exception: ast.expr, unless: Condition) -> None:
        arguments = exception.args if isinstance(exception, ast.Call) else []
        error = self.evaluator.value(
            exception.func if isinstance(exception, ast.Call) else exception
        )
        if not (isinstance(error, type) and issubclass(error, Exception)):
            raise Unsupported("only an exception class can be raised")
        self._assert(unless, error, arguments)
        if unless is False:
            self.variables.update({SKIP: True, RAISED: True})

    def _assert(
        self, condition: Condition, error: type[Exception], arguments: list[ast.expr]
    ) -> None:
        # An f-string's fields are shown as they are written.
        given = [
            ast.unparse(it)[2:-1]
            if isinstance(it, ast.JoinedStr)
            else self.evaluator.value(it)
            for it in arguments
        ]
        if len(given) > 1 or not all(map(is_known, given)):
            raise Unsupported("an exception takes one constant message")
        if condition is not True:
            self.b.check(number(self.b, condition).ssa, error, "".join(map(str, given)))
            self.b.block.facts += () if condition is False else condition.if_true

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Tuple(targets) | ast.List(targets):
                items = self.items(elementwise.in_memory(self.b, value), len(targets))
                if len(items) != len(targets):
                    raise ValueError(
                        f"cannot unpack {len(items)} values into {len(targets)}"
                    )
                for each, item in zip(targets, items):
                    self.assign(each, item)
            case ast.Subscript(container, key):
                with self.evaluator.holding(value) as held:
                    view, index = self.evaluator.values([container, key])
                indexing.put(self.b, self._writable(view), index, held[0])
            case _:
                raise Unsupported(
                    "only variables and parts of arrays can be assigned to"
                )

    def _bind(self, name: str, value: Value) -> None:
        self.variables[name] = elementwise.in_memory(self.b, value)

    def items(self, value: Value, count: int | None = None) -> Sequence[Value]:
        return iteration.unpack(self.b, value, count)

    def _writable(self, value: Value) -> View:
        if not isinstance(value, ARRAYS):
            raise Unsupported(f"cannot assign to an item of {kind_of(value)}")
        view: View = elementwise.in_memory(self.b, value)
        return view

    def _update(self, target: ast.expr, op: ast.operator, source: ast.expr) -> None:
        b, evaluator = self.b, self.evaluator
        if isinstance(target, ast.Subscript):
            view, key = evaluator.values([target.value, target.slice])
            view = self._writable(view)
            state = [indexing.get(b, view, key), key]
        elif isinstance(target, ast.Name):
            state = [evaluator.variable(target.id), None]
        else:
            raise Unsupported("only variables and parts of arrays can be assigned to")
        if isinstance(state[0], Listed):
            raise Unsupported("a list cannot be changed")
        is_in_place = isinstance(state[0], View)
        with evaluator.holding(*state) as held:
            held.append(evaluator.value(source))
        old, key, operand = held
        if isinstance(old, ARRAYS) and not isinstance(op, ast.MatMult):
            new = elementwise.apply(
                b, OPERATORS[type(op)][1], old, operand, out=old.dtype
            )
        else:
            new = evaluator.operate(op, old, operand)
        if is_in_place:
            elementwise.assign_exactly(b, old, new)
        elif isinstance(target, ast.Subscript):
            indexing.put(b, view, key, new)
        else:
            self.assign(target, new)

    def _if(self, statement: ast.If, rest: Sequence[ast.stmt], live: Names) -> None:
        self.branch(
            self.evaluator.test(statement.test),
            lambda: self.run([*statement.body, *rest], live),
            lambda: self.run([*statement.orelse, *rest], live),
            live | (self.loop_live or NONE)
            if any(map(liveness.exits, [statement, *rest]))
            else live,
        )

    def choose(
        self,
        condition: Condition,
        then: Callable[[], Value],
        otherwise: Callable[[], Value],
    ) -> Value:
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        self.evaluator.settle()
        self.branch(
            condition,
            lambda: self._bind(VALUE, then()),
            lambda: self._bind(VALUE, otherwise()),
            frozenset([VALUE]),
        )
        return self.variables.pop(VALUE)

    def outgoing(self, names: Sequence[str]) -> list[Value]:
        """The values of `names` for a join. After a `return` only its result is of use."""
        if RAISED in self.variables:
            return [UNUSED] * len(names)
        has_left = self.variables[RETURN] is True
        self._bind(RESULT, self.variables[RESULT])
        return [
            UNUSED
            if has_left and it.isidentifier()
            else self.variables.get(it, UNBOUND)
            for it in names
        ]

    def branch(
        self,
        condition: Condition,
        then: Callable[[], None],
        otherwise: Callable[[], None],
        live: Names,
    ) -> None:
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        b, before = self.b, self.variables
        join = Join(b)
        ends = []
        for body, facts in ((then, condition.if_true), (otherwise, condition.if_false)):
            self.variables = dict(before)
            with b.inside() as block:
                block.facts += facts
                body()
            ends.append((block, self.variables))
        names = [
            name
            for name in sorted(live | {SKIP, BREAK, RETURN, RESULT})
            if any(
                own.get(name) is not before.get(name)
                or (name in own) != (name in before)
                for _, own in ends
            )
        ]
        is_changing = True
        while is_changing:
            is_changing = False
            for block, self.variables in ends:
                with b.inside(block):
                    is_changing |= join.admit(names, self.outgoing(names), before)
        for block, self.variables in ends:
            with b.inside(block):
                b.terminate(join.send(self.outgoing(names), True), join.types)
        header = f"scf.if {number(b, condition).ssa} -> ({', '.join(join.types)})"
        results = b.region_op(len(join.types), header, ends[0][0], " else", ends[1][0])
        self.variables = before | dict(zip(names, join.receive(results)))
        if all(RAISED in own for _, own in ends):
            self.variables = before | {SKIP: True, RAISED: True}
