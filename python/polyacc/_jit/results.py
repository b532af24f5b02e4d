"""How a function's result gets back to Python.

An array whose shape is known before the call is allocated by Python and passed in,
so that it is an ordinary array of the caller's library, on the caller's device.
"""

from typing import Any

import numpy as np

from .._arrays import adopt, empty
from . import joins, memory
from .affine import ZERO, Affine
from .inputs import Input, Inputs
from .scalars import number
from .values import (
    FLOAT,
    INT,
    Buffer,
    Listed,
    Scalar,
    Unsupported,
    Value,
    View,
    is_known,
    kind_of,
)


class Results:
    def __init__(self, inputs: Inputs, result: Value) -> None:
        self.inputs, self.b = inputs, inputs.b
        self.like = next(iter(inputs.arrays), "None")
        self.outputs: list[Input] = []
        # Python statements for before the call, and the expression for after it.
        self.allocations: list[str] = []
        self.values: list[str] = []
        self.types: list[str] = []
        self.kept: list[Buffer] = []
        self.python = self._expression(result)
        joins.release(self.b, self.kept)
        operands = (
            f" {', '.join(self.values)} : {', '.join(self.types)}"
            if self.values
            else ""
        )
        self.b.emit(f"return{operands}")

    def _result(self, ssa: str, type_: str) -> str:
        self.values.append(ssa)
        self.types.append(type_)
        return f"r[{len(self.values) - 1}]"

    def _expression(self, value: Value) -> str:
        if isinstance(value, tuple):
            items = "".join(f"{self._expression(it)}, " for it in value)
            return f"[{items}]" if isinstance(value, Listed) else f"({items})"
        if isinstance(value, Scalar):
            return self._scalar(value)
        if isinstance(value, View):
            return self._array(value)
        if not is_known(value):
            raise Unsupported(f"cannot return {kind_of(value)}")
        return self.inputs.refer(value)

    def _scalar(self, value: Scalar) -> str:
        dtype = value.dtype
        if isinstance(value.value, Affine) and value.value.is_parametric:
            python = value.value.python
        elif dtype.kind == "c":
            parts = (number(self.b, value).part(it).to(FLOAT) for it in ("re", "im"))
            python = (
                f"complex({', '.join(self._result(it.ssa, it.type) for it in parts)})"
            )
        else:
            wide = number(self.b, value, FLOAT if dtype.kind == "f" else INT)
            python = self._result(wide.ssa, wide.type) + {
                "u": f" % {2**64}",
                "b": " != 0",
            }.get(dtype.kind, "")
        return (
            f"({python})"
            if value.is_python
            else f"{self.inputs.refer(dtype.type)}({python})"
        )

    def _allocate_outside(self, buffer: Buffer) -> None:
        """Makes each allocation that `buffer` may be, and that lasts, an argument."""
        b, refer = self.b, self.inputs.refer
        for own, token in list(b.body.owned):
            if token == ZERO and own.origins & buffer.origins:
                b.body.owned.remove((own, token))
                b.body.lines = [
                    it for it in b.body.lines if not it.startswith(f"{own.ssa} = ")
                ]
                name, shape = (
                    f"o{len(self.outputs)}",
                    "".join(f"max({it.python}, 0), " for it in own.shape),
                )
                # A size is negative only in a call that raises before it is used.
                self.allocations.append(
                    f"{name} = {refer(empty)}(({shape}), {refer(own.dtype)}, {self.like})"
                )
                self.outputs.append(Input(own.ssa, own.type, name, own))
                b.written.setdefault(min(own.origins), b.location)

    def _array(self, view: View) -> str:
        b, buffer, refer = self.b, view.buffer, self.inputs.refer
        self._allocate_outside(buffer)
        steps = [axis[1] for axis in view.axes if axis]
        is_parametric = all(
            it.is_parametric
            for it in (*buffer.shape, *view.shape, *view.starts, *steps)
        )
        for own in (*self.inputs.inputs, *self.outputs):
            if not (
                own.buffer and is_parametric and own.buffer.origins <= buffer.origins
            ):
                continue
            is_reshaped = buffer.reshaped is own.buffer
            if (own.buffer is buffer or is_reshaped) and len(steps) == len(
                {axis[0] for axis in view.axes if axis}
            ):
                python = own.python
                if own in self.outputs:
                    python = f"{refer(adopt)}({python}, {self.like})"
                if is_reshaped:
                    python += f".reshape(({''.join(f'{it.python}, ' for it in buffer.shape)}))"
                return (
                    python
                    if view.is_whole
                    else f"{refer(_view)}({python}, {_describe(view)})"
                )
        returned = memory.as_buffer(b, view, buffer.is_dense and view.is_whole)
        self.kept.append(returned)
        python = self._result(returned.ssa, returned.type)
        # MLIR's integers have no sign.
        return (
            f"{refer(_unsigned)}({python}, {self.like})"
            if view.dtype.kind == "u"
            else python
        )


def _describe(view: View) -> str:
    axes = (
        f"({it.python}, {axis[0]}, {axis[1].python})" if axis else it.python
        for it, axis in zip(view.starts, view.axes)
    )
    return f"[{', '.join(axes)}], [{', '.join(it.python for it in view.shape)}]"


def _view(array: Any, parts: list[Any], shape: list[int]) -> Any:
    """Each part is a subscript, or the start, the axis and the step of a slice."""

    def subscript(start: int, axis: int, step: int) -> slice:
        stop = start + shape[axis] * step
        return (
            slice(start, stop if stop >= 0 else None, step) if shape[axis] else slice(0)
        )

    order = [part[1] for part in parts if isinstance(part, tuple)]
    new = [axis for axis in range(len(shape)) if axis not in order]
    key = [subscript(*part) if isinstance(part, tuple) else part for part in parts]
    array, order = array[(*key, ..., *[None] * len(new))], order + new
    for axis in range(len(order)):
        if (place := order.index(axis)) != axis:
            array = array.swapaxes(axis, place)
            order[axis], order[place] = axis, order[axis]
    return array


def _unsigned(array: Any, like: Any) -> Any:
    host = np.from_dlpack(array)
    return adopt(host.view(f"u{host.itemsize}"), like)
