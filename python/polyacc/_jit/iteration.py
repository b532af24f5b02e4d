"""What loops run over: ranges, arrays and tuples, and `enumerate`, `zip` and `reversed` of those."""

import functools
from collections.abc import Sequence

from . import elementwise, indexing, integers
from .affine import ONE, ZERO, Affine
from .builder import Builder
from .scalars import affine, known_int
from .values import ARRAYS, Iteration, Unsupported, Value, kind_of, python_int

Items = Iteration | tuple[Value, ...]


def over(b: Builder, value: Value) -> Items:
    if isinstance(value, Iteration | tuple):
        return value
    if not isinstance(value, ARRAYS):
        raise Unsupported(f"cannot iterate over {kind_of(value)}")
    view = elementwise.in_memory(b, value)
    if not view.shape:
        raise TypeError("iteration over a 0-d array")
    return Iteration(
        ZERO, view.shape[0], lambda it: indexing.get(b, view, python_int(it))
    )


def length(b: Builder, items: Items) -> Affine:
    if isinstance(items, tuple):
        return Affine.of(len(items))
    return integers.maximum(b, items.end - items.first, ZERO)


def unpack(b: Builder, value: Value, count: int | None) -> Sequence[Value]:
    """The items of `value`, of which there must be `count` if that is given."""
    items = over(b, value)
    if isinstance(items, tuple):
        return items
    size = length(b, items)
    if count is None:
        count = known_int(b, python_int(size))
    elementwise.require_shape(
        b, (size,), (Affine.of(count),), f"expected {count} values to unpack"
    )
    return [items.item(items.first + place) for place in range(count)]


def range_(b: Builder, *bounds: Value) -> Iteration:
    if not 1 <= len(bounds) <= 3:
        raise TypeError("range expects one to three arguments")
    given = [affine(b, it) for it in bounds]
    start, stop, step = [ZERO, *given, ONE] if len(given) == 1 else [*given, ONE][:3]
    if step == ONE:
        return Iteration(start, stop, python_int)
    step = integers.nonzero(b, step, ValueError, "range() arg 3 must not be zero")

    def item(counter: Affine) -> Value:
        value = start + integers.multiply(b, counter, step)
        # What a product hides.
        if step.terms and b.holds(step):
            b.block.facts += [value - start, stop - 1 - value]
        return python_int(value)

    return Iteration(ZERO, integers.count(b, start, stop, step), item)


def enumerate_(b: Builder, iterable: Value, start: Value = 0) -> Items:
    items, first = over(b, iterable), affine(b, start)
    if isinstance(items, tuple):
        return tuple((python_int(first + place), it) for place, it in enumerate(items))
    return Iteration(
        items.first,
        items.end,
        lambda it: (python_int(it - items.first + first), items.item(it)),
    )


def reversed_(b: Builder, iterable: Value) -> Items:
    items = over(b, iterable)
    if isinstance(items, tuple):
        return items[::-1]
    return Iteration(
        ZERO, items.end - items.first, lambda it: items.item(items.end - 1 - it)
    )


def zip_(b: Builder, *iterables: Value) -> Items:
    every = [over(b, it) for it in iterables]
    rolled = [it for it in every if isinstance(it, Iteration)]
    if not rolled:
        return tuple(zip(*(it for it in every if isinstance(it, tuple))))
    if len(rolled) < len(every):
        raise Unsupported("cannot zip a tuple with an array or a range")
    end = functools.reduce(
        functools.partial(integers.least, b), (it.end - it.first for it in rolled)
    )
    return Iteration(
        ZERO, end, lambda counter: tuple(it.item(it.first + counter) for it in rolled)
    )
