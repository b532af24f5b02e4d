"""NumPy's functions on arrays, with its names for their parameters."""

from collections.abc import Callable

import numpy as np

from . import creation, elementwise, indexing, integers, reductions, shapes
from .affine import ONE, ZERO
from .builder import Builder
from .elementwise import as_array
from .scalars import number, python_number
from .values import (
    BOOL,
    FLOAT,
    Masked,
    Unsupported,
    Value,
    View,
    dtype_of,
    is_known,
    is_number,
    is_python,
    python_int,
)


def shape(b: Builder, a: Value) -> Value:
    if isinstance(a, Masked):
        sizes = (
            elementwise.count_true(b, a.mask),
            *a.values.shape[len(a.mask.shape) :],
        )
        return tuple(map(python_int, sizes))
    return tuple(map(python_int, as_array(b, a).shape))


def size(b: Builder, a: Value, axis: Value = None) -> Value:
    sizes = shapes.shape_of(b, shape(b, a))
    return python_int(
        integers.product(b, (sizes[it] for it in shapes.axes_of(b, axis, len(sizes))))
    )


def ndim(b: Builder, a: Value) -> int:
    if isinstance(a, Masked):
        return len(a.values.shape) - len(a.mask.shape) + 1
    return len(as_array(b, a).shape)


def _part(b: Builder, value: Value, name: str) -> Value:
    dtype = np.finfo(dtype_of(value)).dtype
    result = elementwise.mapped(
        b, lambda it: number(b, it).part(name).scalar, dtype, [value], name
    )
    if isinstance(value, View):
        # NumPy's is a view, so a write to either would show in the other.
        result = elementwise.in_memory(b, as_array(b, result))
        b.snapshots.append((result.buffer.origins, value.buffer.origins))
    return python_number(number(b, result)) if is_python(value) else result


def real(b: Builder, val: Value) -> Value:
    return _part(b, val, "re") if dtype_of(val).kind == "c" else val


def imag(b: Builder, val: Value) -> Value:
    if dtype_of(val).kind == "c":
        return _part(b, val, "im")
    zero = dtype_of(val).type(0)
    return zero if is_number(val) else creation.full(b, shape(b, val), zero)


def reshape(b: Builder, a: Value, shape: Value) -> Value:
    return shapes.reshape(b, as_array(b, a), shape)


def ravel(b: Builder, a: Value) -> Value:
    if isinstance(a, View) and not shapes.is_contiguous(b, a):
        a = shapes.snapshot(b, a)
    return reshape(b, a, -1)


def ascontiguousarray(b: Builder, a: Value, dtype: Value = None) -> Value:
    array = (
        creation.asarray(b, a, dtype)
        if ndim(b, a)
        else reshape(b, creation.asarray(b, a, dtype), 1)
    )
    is_kept = isinstance(array, View) and shapes.is_contiguous(b, array)
    return array if is_kept else creation.copy(b, array)


def transpose(b: Builder, a: Value, axes: Value = None) -> Value:
    return a if is_number(a) else shapes.transpose(b, as_array(b, a), axes)


def swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> Value:
    array = as_array(b, a)
    order = list(range(len(array.shape)))
    [one], [other] = (shapes.axes_of(b, it, len(order)) for it in (axis1, axis2))
    order[one], order[other] = other, one
    return shapes.rearrange(b, array, order)


def moveaxis(b: Builder, a: Value, source: Value, destination: Value) -> Value:
    array = as_array(b, a)
    moved, places = (
        shapes.axes_of(b, it, len(array.shape)) for it in (source, destination)
    )
    order = [axis for axis in range(len(array.shape)) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return shapes.rearrange(b, array, order)


def expand_dims(b: Builder, a: Value, axis: Value) -> Value:
    array = as_array(b, a)
    rank = len(array.shape) + (len(axis) if isinstance(axis, tuple) else 1)
    new, old = shapes.axes_of(b, axis, rank), iter(range(rank))
    return shapes.rearrange(
        b, array, [None if it in new else next(old) for it in range(rank)]
    )


def squeeze(b: Builder, a: Value, axis: Value = None) -> Value:
    array = as_array(b, a)
    axes = shapes.axes_of(b, axis, len(array.shape))
    if axis is None:
        if not all(it.is_parametric for it in array.shape):
            raise Unsupported("`squeeze` needs an `axis` here")
        axes = tuple(it for it in axes if b.equal(array.shape[it], ONE))
    message = "cannot select an axis to squeeze out which has size not equal to one"
    elementwise.require_shape(
        b, tuple(array.shape[it] for it in axes), (ONE,) * len(axes), message
    )
    return shapes.rearrange(
        b, array, [it for it in range(len(array.shape)) if it not in axes]
    )


def flip(b: Builder, m: Value, axis: Value = None) -> Value:
    rank = ndim(b, m)
    axes = shapes.axes_of(b, axis, rank)
    return indexing.get(
        b,
        as_array(b, m),
        tuple(slice(None, None, -1 if it in axes else 1) for it in range(rank)),
    )


def diagonal(b: Builder, a: Value) -> Value:
    view = elementwise.in_memory(b, as_array(b, a))
    if len(view.shape) != 2:
        raise Unsupported("`diagonal` is supported only on matrices")
    length = integers.least(b, *view.shape)
    return indexing.compose(b, view, (length,), (ZERO, ZERO), ((0, ONE), (0, ONE)))


def _flag(value: Value) -> bool:
    if not is_known(value):
        raise Unsupported("this option must be a constant")
    return bool(value)


def reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = 0,
    dtype: Value = None,
    *,
    keepdims: Value = False,
) -> Value:
    dtype = None if dtype is None else creation.dtype_or(dtype, FLOAT)
    return reductions.reduce(b, ufunc, array, axis, dtype, _flag(keepdims))


def _total(ufunc: np.ufunc) -> Callable[..., Value]:
    def total(
        b: Builder,
        a: Value,
        axis: Value = None,
        dtype: Value = None,
        *,
        keepdims: Value = False,
    ) -> Value:
        return reduce(b, ufunc, a, axis, dtype, keepdims=keepdims)

    return total


def _extreme(ufunc: np.ufunc, dtype: Value = None) -> Callable[..., Value]:
    def extreme(
        b: Builder, a: Value, axis: Value = None, *, keepdims: Value = False
    ) -> Value:
        return reduce(b, ufunc, a, axis, dtype, keepdims=keepdims)

    return extreme


def _argument_of(ufunc: np.ufunc) -> Callable[..., Value]:
    def argument_of(b: Builder, a: Value, axis: Value = None) -> Value:
        array = reshape(b, a, -1) if axis is None else as_array(b, a)
        [own] = shapes.axes_of(b, axis, len(array.shape))
        return reductions.argument_of(b, ufunc, array, own)

    return argument_of


def dot(b: Builder, a: Value, other: Value, /) -> Value:
    ranks = ndim(b, a), ndim(b, other)
    if 0 in ranks:
        return elementwise.apply(b, np.multiply, as_array(b, a), as_array(b, other))
    if ranks[0] > 1 and ranks[1] > 2:
        raise Unsupported(
            "`dot` with a stack of matrices on its right is not supported; use `@`"
        )
    return reductions.matmul(b, a, other)


def where(b: Builder, condition: Value, *choices: Value) -> Value:
    if not choices:
        return nonzero(b, condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return elementwise.where(b, condition, *choices)


def nonzero(b: Builder, a: Value) -> Value:
    return indexing.nonzero(b, elementwise.cast(b, as_array(b, a), BOOL))


def copyto(b: Builder, dst: Value, src: Value) -> None:
    elementwise.assign(b, elementwise.in_memory(b, dst), src)


def at(
    b: Builder, ufunc: np.ufunc, a: Value, indices: Value, operand: Value, /
) -> None:
    view = elementwise.in_memory(b, a)
    indexing.scatter(
        b,
        view,
        indices,
        operand,
        lambda old, new: elementwise.apply(b, ufunc, old(), new),
    )


UFUNC_METHODS: dict[str, Callable[..., Value]] = {
    "reduce": reduce,
    "outer": reductions.outer,
    "at": at,
}

FUNCTIONS: dict[Value, Callable[..., Value]] = {
    **creation.FUNCTIONS,
    **{
        getattr(np, it.__name__): it
        for it in (
            shape,
            size,
            ndim,
            real,
            imag,
            reshape,
            transpose,
            swapaxes,
            moveaxis,
            expand_dims,
            squeeze,
            flip,
            diagonal,
            dot,
            where,
            nonzero,
            copyto,
        )
    },
    np.ravel: ravel,
    np.matmul: reductions.matmul,
    np.einsum: reductions.einsum,
    np.ascontiguousarray: ascontiguousarray,
    np.sum: _total(np.add),
    np.prod: _total(np.multiply),
    **dict.fromkeys((np.max, np.amax), _extreme(np.maximum)),
    **dict.fromkeys((np.min, np.amin), _extreme(np.minimum)),
    np.any: _extreme(np.logical_or, BOOL),
    np.all: _extreme(np.logical_and, BOOL),
    np.argmax: _argument_of(np.greater),
    np.argmin: _argument_of(np.less),
}

# These write to an argument.
WRITERS = (copyto, at)
