"""Evaluates Python expressions, and emits the code for what is not known yet."""

from __future__ import annotations

import ast
import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import (
    attributes,
    calls,
    creation,
    elementwise,
    indexing,
    memory,
    operators,
    reductions,
)
from .joins import UNBOUND, UNUSED, MaybeBound
from .scalars import known_int, number, python_number
from .values import (
    ARRAYS,
    BOOL,
    Listed,
    Outer,
    Scalar,
    Unsupported,
    Value,
    View,
    is_known,
    is_number,
    is_python,
    kind_of,
)

if TYPE_CHECKING:
    from .statements import Frame

OPERATORS: dict[type[ast.AST], tuple[Callable[..., Any], np.ufunc]] = {
    ast.Add: (operator.add, np.add),
    ast.Sub: (operator.sub, np.subtract),
    ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.true_divide),
    ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.remainder),
    ast.Pow: (operator.pow, np.power),
    ast.MatMult: (operator.matmul, np.matmul),
    ast.LShift: (operator.lshift, np.left_shift),
    ast.RShift: (operator.rshift, np.right_shift),
    ast.BitAnd: (operator.and_, np.bitwise_and),
    ast.BitOr: (operator.or_, np.bitwise_or),
    ast.BitXor: (operator.xor, np.bitwise_xor),
    ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive),
    ast.Invert: (operator.invert, np.invert),
    ast.Eq: (operator.eq, np.equal),
    ast.NotEq: (operator.ne, np.not_equal),
    ast.Lt: (operator.lt, np.less),
    ast.LtE: (operator.le, np.less_equal),
    ast.Gt: (operator.gt, np.greater),
    ast.GtE: (operator.ge, np.greater_equal),
}

Condition = bool | Scalar


class Evaluator:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.b = frame, frame.b
        # Operands that wait for later ones. They are computed before anything is written.
        self.waiting: list[list[Value]] = []

    @contextmanager
    def holding(self, *values: Value) -> Iterator[list[Value]]:
        self.waiting.append(list(values))
        yield self.waiting[-1]
        self.waiting.pop()

    def settle(self) -> None:
        for values in self.waiting:
            values[:] = [elementwise.in_memory(self.b, it) for it in values]

    def values(self, nodes: Sequence[ast.expr | None]) -> list[Value]:
        with self.holding() as values:
            for node in nodes:
                if isinstance(node, ast.Starred):
                    values += self.frame.items(self.value(node.value))
                else:
                    values.append(node and self.value(node))
        return values

    def value(self, node: ast.expr) -> Value:
        with self.frame.at(node):
            return self._value(node)

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.variable(name)
            case ast.Tuple(items):
                return tuple(self.values(items))
            case ast.List(items):
                return Listed(self.values(items))
            case ast.Slice(lower, upper, step):
                return slice(*map(self.scalar, self.values([lower, upper, step])))
            case ast.BinOp(left, op, right):
                return self.operate(op, *self.values([left, right]))
            case ast.UnaryOp(ast.Not(), operand):
                return self.negate(self.test(operand))
            case ast.UnaryOp(op, operand):
                return self.operate(op, self.value(operand))
            case ast.BoolOp(op, operands):
                parts = [partial(self.value, it) for it in operands]
                return self.short_circuit(isinstance(op, ast.And), parts)
            case ast.Compare(left, ops, others):
                return self._chain(self.value(left), ops, others)
            case ast.IfExp(test, body, orelse):
                return self.frame.choose(
                    self.test(test),
                    lambda: self.value(body),
                    lambda: self.value(orelse),
                )
            case ast.Subscript(container, key):
                return self.subscript(*self.values([container, key]))
            case ast.Attribute(owner, name):
                return attributes.get(self.frame.inputs, self.value(owner), name)
            case ast.Call(function, arguments, keywords) if all(
                it.arg for it in keywords
            ):
                callee, *given = self.values(
                    [function, *arguments, *(it.value for it in keywords)]
                )
                count = len(given) - len(keywords)
                named = {
                    str(it.arg): value for it, value in zip(keywords, given[count:])
                }
                return calls.call(self, callee, given[:count], named)
        raise Unsupported(
            f"this kind of expression ({type(node).__name__}) is not supported"
        )

    def variable(self, name: str) -> Value:
        code = self.frame.function.__code__
        if name not in code.co_varnames + code.co_cellvars:
            return self.frame.inputs.variable(self.frame.function, name)
        value = self.frame.variables.get(name, UNBOUND)
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        if value is UNBOUND or value is UNUSED:
            raise UnboundLocalError(message)
        if isinstance(value, MaybeBound):
            self.b.check(value.is_bound, UnboundLocalError, message)
            return value.value
        return value

    def scalar(self, value: Value) -> Value:
        """An array of no dimensions as its element."""
        is_scalar = isinstance(value, View) and not value.shape
        return memory.element(self.b, value, ()) if is_scalar else value

    def subscript(self, container: Value, key: Value) -> Value:
        if isinstance(container, ARRAYS):
            return indexing.get(self.b, container, key)
        if isinstance(container, tuple) and is_number(key) and not is_known(key):
            if all(map(is_number, container)) and not operators.is_parametric(key):
                item = indexing.get(
                    self.b, elementwise.as_array(self.b, container), key
                )
                return (
                    python_number(number(self.b, item))
                    if all(map(is_python, container))
                    else item
                )
            return container[known_int(self.b, key)]
        if isinstance(container, tuple) and is_known(key):
            part = container[key]
            return type(container)(part) if isinstance(key, slice) else part
        if isinstance(container, Outer) and is_known(key):
            python = f"{container.python}[{self.frame.inputs.refer(key)}]"
            return self.frame.inputs.capture(
                container.value[key], python, container.is_constant, str(key)
            )
        if container is np.mgrid:
            return creation.grid(self.b, key)
        raise Unsupported(f"cannot subscript {kind_of(container)} with {kind_of(key)}")

    def operate(self, op: ast.AST, *operands: Value) -> Value:
        function, ufunc = OPERATORS[type(op)]
        sequences = [it for it in operands if isinstance(it, tuple)]
        if sequences and not any(isinstance(it, ARRAYS) for it in operands):
            result = self._on_tuples(op, function, operands)
            return type(sequences[0])(result) if isinstance(result, tuple) else result
        if all(map(is_known, operands)):
            with np.errstate(all="ignore"):
                return function(*operands)
        if ufunc is np.matmul:
            return reductions.matmul(self.b, *operands)
        if all(map(is_python, operands)):
            return operators.python_operation(self.b, ufunc, operands)
        return elementwise.apply(self.b, ufunc, *operands)

    def _on_tuples(
        self, op: ast.AST, function: Callable[..., Any], operands: Sequence[Value]
    ) -> Value:
        if type(operands[0]) is type(operands[-1]):
            left, right = operands[0], operands[-1]
            if isinstance(op, ast.Add):
                return left + right
            if isinstance(op, ast.Eq | ast.NotEq):
                tests = [partial(self._is_equal, *pair) for pair in zip(left, right)]
                is_equal = len(left) == len(right) and self.short_circuit(
                    True, [lambda: True, *tests]
                )
                return is_equal if isinstance(op, ast.Eq) else self.negate(is_equal)
        if isinstance(op, ast.Mult) and any(type(it) is int for it in operands):
            return function(*operands)
        raise Unsupported("this operator is not supported on a tuple or a list")

    def _is_equal(self, left: Value, right: Value) -> Condition:
        return self.truth(self.operate(ast.Eq(), left, right))

    def _compare(self, op: ast.cmpop, left: Value, right: Value) -> Value:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, tuple):
            tests = [partial(self._is_equal, left, it) for it in right]
            found = self.short_circuit(False, [lambda: False, *tests])
            return found if isinstance(op, ast.In) else self.negate(found)
        if isinstance(op, ast.Is | ast.IsNot) and (
            left is None or right is None or is_known((left, right))
        ):
            return (left is right) == isinstance(op, ast.Is)
        if type(op) not in OPERATORS:
            raise Unsupported(
                "`is` is supported only with None, and `in` only with a tuple"
            )
        return self.operate(op, left, right)

    def _chain(
        self, left: Value, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]
    ) -> Value:
        with self.holding(left) as pair:
            pair.append(self.value(others[0]))
        first = self._compare(ops[0], *pair)
        if len(ops) == 1:
            return first
        return self.short_circuit(
            True, [lambda: first, lambda: self._chain(pair[1], ops[1:], others[1:])]
        )

    def test(self, node: ast.expr) -> Condition:
        """The truth of `node`, whose operands may then be of any types."""
        with self.frame.at(node):
            if isinstance(node, ast.BoolOp):
                parts = [partial(self.test, it) for it in node.values]
                return self.truth(
                    self.short_circuit(isinstance(node.op, ast.And), parts)
                )
            return self.truth(self.value(node))

    def truth(self, value: Value) -> Condition:
        value = self.scalar(value)
        if isinstance(value, ARRAYS):
            raise Unsupported(
                "the truth of an array is ambiguous; use a.any() or a.all()"
            )
        if isinstance(value, tuple) or is_known(value):
            return bool(value)
        if not isinstance(value, Scalar):
            raise Unsupported(f"cannot test {kind_of(value)}")
        return operators.truth(self.b, value)

    def negate(self, condition: Condition) -> Condition:
        return (
            not condition
            if isinstance(condition, bool)
            else operators.negation(self.b, condition)
        )

    def short_circuit(
        self, is_and: bool, parts: Sequence[Callable[[], Value]]
    ) -> Value:
        result = parts[0]()
        for part in parts[1:]:
            result = self._connect(is_and, result, part)
        return result

    def _connect(self, is_and: bool, left: Value, right: Callable[[], Value]) -> Value:
        b = self.b
        goes_on = self.truth(left) if is_and else self.negate(self.truth(left))
        if isinstance(goes_on, bool) or not _is_condition(left):
            return self.frame.choose(goes_on, right, lambda: left)
        # With no effect to skip, both operands are computed, and the condition stays affine.
        self.settle()
        with b.inside() as block:
            value = right()
        if not block.has_effects and _is_condition(value):
            b.splice(block)
            return operators.connect(b, is_and, left, value)
        result = self.frame.choose(goes_on, right, lambda: left)
        if not (isinstance(result, Scalar) and _is_condition(result)):
            return result
        if is_and:
            return dataclasses.replace(result, if_true=left.if_true)
        return dataclasses.replace(result, if_false=left.if_false)


def _is_condition(value: Value) -> bool:
    return isinstance(value, bool) or isinstance(value, Scalar) and value.dtype == BOOL
