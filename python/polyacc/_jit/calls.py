"""Calls: of ufuncs, of the functions that have a rule here, and of Python functions, which are inlined."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import TYPE_CHECKING

import numpy as np

from . import builtins, creation, elementwise, library, operators, prelude
from .values import (
    FLOAT,
    Compiled,
    Method,
    Unsupported,
    Value,
    View,
    dtype_of,
    is_known,
    is_number,
    is_python,
    kind_of,
)

if TYPE_CHECKING:
    from .expressions import Evaluator

_RULES = {**library.FUNCTIONS, **builtins.FUNCTIONS}
# With constant arguments, Python itself calls these.
_FOLDED = (
    abs,
    bool,
    complex,
    divmod,
    float,
    int,
    len,
    max,
    min,
    pow,
    round,
    np.dtype,
    np.finfo,
    np.iinfo,
    np.result_type,
    np.promote_types,
    np.issubdtype,
)


def call(
    evaluator: Evaluator, callee: Value, arguments: list[Value], named: dict[str, Value]
) -> Value:
    b = evaluator.b
    if isinstance(callee, Method):
        callee, arguments = callee.function, [callee.receiver, *arguments]
    if isinstance(callee, Compiled):
        callee = callee.py_func
    if not (is_known(callee) and isinstance(callee, Hashable) and callable(callee)):
        raise Unsupported(f"cannot call {kind_of(callee)}")
    if "out" in named and callee in _RULES | prelude.FUNCTIONS:
        return _into(evaluator, named.pop("out"), callee, arguments, named)
    is_scalar_type = isinstance(callee, type) and issubclass(callee, np.generic)
    if is_known((*arguments, *named.values())):
        is_pure = (
            getattr(callee, "__module__", None) == math.__name__ or callee in _FOLDED
        )
        if (
            is_pure
            or (is_scalar_type or isinstance(callee, np.ufunc))
            and all(map(is_number, arguments))
        ):
            with np.errstate(all="ignore"):
                return callee(*arguments, **named)
    if callee is slice:
        return slice(*arguments)
    if (
        callee in (max, min)
        and not named
        and (len(arguments) > 1 or isinstance(arguments[0], tuple))
    ):
        values = arguments if len(arguments) > 1 else arguments[0]
        return builtins.extreme(b, callee is max, tuple(map(evaluator.scalar, values)))
    if is_scalar_type and len(arguments) == 1 and not named:
        return _convert(evaluator, arguments[0], creation.dtype_or(callee, FLOAT))
    if callee in builtins.FUNCTIONS:
        arguments = [evaluator.scalar(it) for it in arguments]
    if callee in prelude.FUNCTIONS:
        return _inline(evaluator, prelude.FUNCTIONS[callee], arguments, named, callee)
    if isinstance(callee, FunctionType) and callee.__module__ == prelude.__name__:
        return _inline(evaluator, callee, arguments, named, callee)
    rule = _RULES.get(callee, callee)
    if (
        isinstance(rule, FunctionType)
        and rule.__globals__.get("__package__") == __package__
    ):
        return _apply_rule(evaluator, rule, arguments, named, callee)
    if isinstance(callee, np.ufunc):
        return _ufunc(evaluator, callee, arguments, named)
    if isinstance(callee, FunctionType) and not _is_library(callee):
        evaluator.settle()
        return _inline(
            evaluator,
            callee,
            list(elementwise.in_memory(b, tuple(arguments))),
            {name: elementwise.in_memory(b, it) for name, it in named.items()},
            callee,
        )
    raise Unsupported(f"`{_name(callee)}` is not supported")


def _into(
    evaluator: Evaluator,
    out: Value,
    callee: Value,
    arguments: list[Value],
    named: dict[str, Value],
) -> Value:
    evaluator.settle()
    result = call(evaluator, callee, arguments, named)
    if out is None:
        return result
    if not (isinstance(out, View) and out.dtype == dtype_of(result)):
        raise Unsupported("`out` must be an array of the result's type")
    shape = elementwise.as_array(evaluator.b, result).shape
    elementwise.require_shape(
        evaluator.b, out.shape, shape, "`out` has the wrong shape"
    )
    elementwise.assign(evaluator.b, out, result)
    return out


def _is_library(function: FunctionType) -> bool:
    return (function.__module__ or "").partition(".")[0] in (
        np.__name__,
        *sys.stdlib_module_names - {"__main__"},
    )


def _name(callee: Value) -> str:
    module, name = (
        getattr(callee, "__module__", None),
        getattr(callee, "__name__", callee),
    )
    return (
        f"{module}.{name}"
        if module and module.startswith(("numpy", "math"))
        else str(name)
    )


def _convert(evaluator: Evaluator, value: Value, dtype: np.dtype[Value]) -> Value:
    if is_python(value) and dtype.kind in "iu":
        value = operators.to_int(evaluator.b, value)
    return creation.astype(evaluator.b, value, dtype, False)


def _bind(
    function: Callable[..., Value],
    arguments: list[Value],
    named: dict[str, Value],
    callee: Value,
) -> inspect.BoundArguments:
    try:
        return inspect.signature(function, follow_wrapped=False).bind(
            *arguments, **named
        )
    except TypeError as error:
        raise Unsupported(
            f"this call of `{_name(callee)}` is not supported: {error}"
        ) from None


def _apply_rule(
    evaluator: Evaluator,
    rule: FunctionType,
    arguments: list[Value],
    named: dict[str, Value],
    callee: Value,
) -> Value:
    _bind(rule, [None, *arguments], named, callee)
    if rule in library.WRITERS:
        evaluator.settle()
    return rule(evaluator.b, *arguments, **named)


def _inline(
    evaluator: Evaluator,
    function: FunctionType,
    arguments: list[Value],
    named: dict[str, Value],
    callee: Value,
) -> Value:
    frame, bound = evaluator.frame, _bind(function, arguments, named, callee)
    values = dict(bound.arguments)
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            raise Unsupported(
                f"`{_name(callee)}` takes `**{name}`, which is not supported"
            )
        if name not in values:
            default = (
                () if parameter.kind is parameter.VAR_POSITIONAL else parameter.default
            )
            values[name] = frame.inputs.capture(
                default, frame.inputs.refer(default), True, name
            )
    return frame.callee(function).call(values)


def _ufunc(
    evaluator: Evaluator,
    ufunc: np.ufunc,
    arguments: list[Value],
    named: dict[str, Value],
) -> Value:
    b, operands = evaluator.b, arguments[: ufunc.nin]
    outs = [
        it for it in (*arguments[ufunc.nin :], named.pop("out", None)) if it is not None
    ]
    if named or len(operands) < ufunc.nin or len(outs) > 1:
        raise Unsupported(
            f"`numpy.{ufunc.__name__}` takes its operands, and at most `out`"
        )
    if not outs:
        return elementwise.apply(b, ufunc, *operands)
    if not isinstance(outs[0], View):
        raise TypeError("return arrays must be of ArrayType")
    evaluator.settle()
    elementwise.assign_exactly(
        b, outs[0], elementwise.apply(b, ufunc, *operands, out=outs[0].dtype)
    )
    return outs[0]
