"""The same elements in another shape: transposes, flips and reshapes."""

from collections.abc import Sequence

from numpy.lib.array_utils import normalize_axis_tuple

from . import elementwise, indexing, integers, memory
from .affine import ONE, ZERO, Affine, Index
from .builder import Builder
from .scalars import affine, known_int
from .values import Array, Lazy, Value, View


def axes_of(b: Builder, axis: Value, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    given = axis if isinstance(axis, tuple) else (axis,)
    return normalize_axis_tuple([known_int(b, it) for it in given], rank)


def shape_of(b: Builder, shape: Value) -> Index:
    sizes = tuple(
        affine(b, it) for it in (shape if isinstance(shape, tuple) else (shape,))
    )
    for size in sizes:
        b.require(size, ValueError, "negative dimensions are not allowed")
    return sizes


def rearrange(b: Builder, array: Array, sources: Sequence[int | None]) -> Array:
    """Each new axis is the old one that `sources` names, or has one element. So have those left out."""
    shape = tuple(ONE if it is None else array.shape[it] for it in sources)
    places = [
        sources.index(it) if it in sources else None for it in range(len(array.shape))
    ]
    if isinstance(array, View):
        axes = tuple(None if it is None else (it, ONE) for it in places)
        return indexing.compose(b, array, shape, (ZERO,) * len(places), axes)

    def at(index: Index) -> Value:
        return array.at(tuple(ZERO if it is None else index[it] for it in places))

    return Lazy(array.dtype, shape, at, (tuple(sources), array.key))


def transpose(b: Builder, array: Array, axes: Value = None) -> Array:
    rank = len(array.shape)
    order = tuple(reversed(range(rank))) if axes is None else axes_of(b, axes, rank)
    if len(order) != rank:
        raise ValueError("axes don't match array")
    return rearrange(b, array, order)


def reshape(b: Builder, array: Array, shape: Value) -> Array:
    sizes = _resolve(b, array.shape, shape)
    if (sources := _unit_axes_only(b, array.shape, sizes)) is not None:
        return rearrange(b, array, sources)
    total = integers.product(b, array.shape)
    message = "cannot reshape an array into a shape of another size"
    elementwise.require_shape(b, (integers.product(b, sizes),), (total,), message)
    view: View = elementwise.in_memory(b, array)
    if is_contiguous(b, view):
        buffer = memory.reinterpret(
            b, view.buffer, sizes, memory.layout(b, view)[0], None
        )
        if view.is_whole:
            buffer.reshaped = view.buffer.reshaped or view.buffer
        return buffer.view
    return memory.reinterpret(b, snapshot(b, view).buffer, sizes, ZERO, None).view


def snapshot(b: Builder, view: View) -> View:
    """A copy where NumPy gives a view for some strides. The two differ once either is written."""
    result = memory.copy(b, view)
    b.snapshots.append((result.buffer.origins, view.buffer.origins))
    return result


def _resolve(b: Builder, old: Index, shape: Value) -> Index:
    """Works out a size that is given as -1."""
    sizes = [affine(b, it) for it in (shape if isinstance(shape, tuple) else (shape,))]
    unknown = [axis for axis, size in enumerate(sizes) if b.holds(-size - 1)]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    given = [size for axis, size in enumerate(sizes) if axis not in unknown]
    for size in given:
        b.require(size, ValueError, "a size in a reshape is negative")
    for axis in unknown:
        for size in given:
            b.require(size - 1, ValueError, "cannot work out a size beside one of 0")
        left = list(old)
        for size in [it for it in given if it in left]:
            if size in left:
                left.remove(size)
                given.remove(size)
        sizes[axis] = integers.divide(
            b, integers.product(b, left), integers.product(b, given)
        )[0]
    return tuple(sizes)


def _unit_axes_only(b: Builder, old: Index, new: Index) -> list[int | None] | None:
    """For `rearrange`, if the shapes differ only in axes of one element."""
    axes = [axis for axis, size in enumerate(old) if size != ONE]
    sizes = [size for size in new if size != ONE]
    if len(axes) != len(sizes) or not all(
        b.equal(old[axis], size) for axis, size in zip(axes, sizes)
    ):
        return None
    remaining = iter(axes)
    return [None if size == ONE else next(remaining) for size in new]


def is_contiguous(b: Builder, view: View) -> bool:
    moving = [
        (dimension, axis)
        for dimension, axis in enumerate(view.axes)
        if axis and view.shape[axis[0]] != ONE
    ]
    if not view.buffer.is_dense or [axis for _, axis in moving] != sorted(
        ((axis[0], ONE) for _, axis in moving), key=lambda it: it[0]
    ):
        return False
    sizes: dict[int, Affine] = {
        dimension: view.shape[axis[0]] for dimension, axis in moving
    }
    inner = range(min(sizes, default=len(view.axes)) + 1, len(view.axes))
    return all(
        b.guards.is_zero(sizes.get(it, ONE) - view.buffer.shape[it]) for it in inner
    )
