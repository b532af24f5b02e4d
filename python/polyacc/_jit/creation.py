"""NumPy's functions that make arrays."""

from collections.abc import Callable

import numpy as np

from . import elementwise, integers, iteration, memory, operators, shapes
from .affine import ZERO, Index
from .builder import Builder
from .scalars import affine, number
from .values import (
    FLOAT,
    INT,
    DType,
    Lazy,
    Scalar,
    Unsupported,
    Value,
    dtype_of,
    is_known,
    is_number,
    mlir_type,
    python_int,
)


def dtype_or(given: Value, default: DType) -> DType:
    if not is_known(given):
        raise Unsupported("a dtype must be a constant")
    dtype: DType = default if given is None else np.dtype(given)
    mlir_type(dtype)
    return dtype


def _sizes(b: Builder, shape: Value, dtype: DType) -> Index:
    sizes = shapes.shape_of(b, shape)
    memory.require_room(b, dtype, sizes)
    return sizes


def empty(b: Builder, shape: Value, dtype: Value = None) -> Value:
    dtype = dtype_or(dtype, FLOAT)
    return memory.allocate(b, dtype, _sizes(b, shape, dtype))


def full(b: Builder, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    value = fill_value if is_number(fill_value) else elementwise.as_array(b, fill_value)
    dtype = dtype_or(dtype, dtype_of(value))
    sizes = _sizes(b, shape, dtype)
    read = elementwise.reader(b, elementwise.cast(b, value, dtype), sizes)
    return _array(b, Lazy(dtype, sizes, read))


def _array(b: Builder, array: Lazy) -> Value:
    return array if array.shape else memory.copy(b, array)


def _filled(value: int) -> Callable[..., Value]:
    def make(b: Builder, shape: Value, dtype: Value = None) -> Value:
        return full(b, shape, value, dtype_or(dtype, FLOAT))

    return make


def _like(make: Callable[..., Value], count: int = 0) -> Callable[..., Value]:
    """`count` arguments come between the array and the dtype."""

    def like(
        b: Builder, a: Value, *rest: Value, dtype: Value = None, shape: Value = None
    ) -> Value:
        model = elementwise.as_array(b, a)
        shape = tuple(map(python_int, model.shape)) if shape is None else shape
        dtype = rest[count] if len(rest) == count + 1 else dtype
        return make(b, shape, *rest[:count], dtype=dtype_or(dtype, model.dtype))

    return like


def array(b: Builder, object: Value, dtype: Value = None) -> Value:
    if isinstance(object, tuple):
        return elementwise.from_items(
            b, object, None if dtype is None else dtype_or(dtype, FLOAT)
        )
    source = elementwise.as_array(b, object)
    dtype = dtype_or(dtype, source.dtype)
    return _array(
        b,
        Lazy(
            dtype,
            source.shape,
            lambda index: number(b, memory.element(b, source, index), dtype).scalar,
        ),
    )


def copy(b: Builder, a: Value) -> Value:
    return array(b, a)


def asarray(b: Builder, a: Value, dtype: Value = None) -> Value:
    if isinstance(a, tuple) or is_number(a) or dtype_or(dtype, a.dtype) != a.dtype:
        return array(b, a, dtype)
    return a


def astype(b: Builder, x: Value, dtype: Value, copy: Value = True) -> Value:
    if is_number(x):
        return elementwise.cast(b, x, dtype_or(dtype, FLOAT))
    return (array if copy else asarray)(b, x, dtype_or(dtype, FLOAT))


def arange(
    b: Builder, start: Value, stop: Value = None, step: Value = 1, dtype: Value = None
) -> Value:
    start, stop = (0, start) if stop is None else (start, stop)
    if all(dtype_of(it).kind in "iu" for it in (start, stop, step)):
        items = iteration.range_(b, start, stop, step)
        size, own = iteration.length(b, items), INT

        def at(index: Index) -> Scalar:
            return Scalar(INT, affine(b, items.item(items.first + index[0])))
    else:
        first, end, stride = (number(b, it, FLOAT) for it in (start, stop, step))
        b.check(stride.compare("ne", 0).ssa, ZeroDivisionError, "division by zero")
        count = operators.to_int(b, ((end - first) / stride).scalar, "ceil")
        size, own = integers.maximum(b, affine(b, count), ZERO), FLOAT
        if dtype_or(dtype, FLOAT).kind != "f":
            raise Unsupported("an `arange` of floats must have a float dtype")

        def at(index: Index) -> Scalar:
            return (
                first
                + number(b, python_int(index[0]), FLOAT) * ((first + stride) - first)
            ).scalar

    memory.require_room(b, own, (size,))
    return asarray(b, Lazy(own, (size,), at), dtype)


def grid(b: Builder, key: Value) -> Value:
    """`numpy.mgrid[key]`, as a tuple."""
    parts = key if isinstance(key, tuple) else (key,)
    lines = [
        arange(
            b,
            0 if it.start is None else it.start,
            it.stop,
            1 if it.step is None else it.step,
        )
        for it in parts
    ]
    if any(line.dtype != INT for line in lines):
        raise Unsupported("`mgrid` is supported only with integers")
    shape = tuple(line.shape[0] for line in lines)

    def along(axis: int) -> Lazy:
        return Lazy(INT, shape, lambda index: lines[axis].at((index[axis],)))

    grids = tuple(map(along, range(len(lines))))
    return grids if isinstance(key, tuple) else grids[0]


FUNCTIONS: dict[Value, Callable[..., Value]] = {
    np.empty: empty,
    np.ndarray: empty,
    np.zeros: _filled(0),
    np.ones: _filled(1),
    np.full: full,
    np.empty_like: _like(empty),
    np.zeros_like: _like(_filled(0)),
    np.ones_like: _like(_filled(1)),
    np.full_like: _like(full, 1),
    np.array: array,
    np.copy: copy,
    np.asarray: asarray,
    np.astype: astype,
    np.arange: arange,
}
