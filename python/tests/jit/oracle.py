"""Holds a compiled function to the same function under NumPy."""

import copy
import itertools
import linecache
import math

import numpy as np
import polyacc

_numbers = itertools.count()


def define(source):
    """The function `f` of `source`, whose lines are known as a notebook's are."""
    name = f"<cell {next(_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    namespace = {"np": np, "math": math}
    exec(compile(source, name, "exec"), namespace)  # noqa: S102
    return namespace["f"]


def clone(arguments):
    """Copies that keep each array's strides, and the memory that arrays share."""
    bases = {}

    def one(value):
        if not isinstance(value, np.ndarray):
            return copy.deepcopy(value)
        base = value.base if isinstance(value.base, np.ndarray) else value
        own = bases.setdefault(id(base), base.copy(order="K"))
        if base is value:
            return own
        offset = value.ctypes.data - base.ctypes.data if value.size else 0
        return np.ndarray(
            value.shape, value.dtype, own.ravel("K"), offset, value.strides
        )

    return [one(it) for it in arguments]


def assert_same(got, expected, what="the result"):
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected), what
        for place, pair in enumerate(zip(got, expected)):
            assert_same(*pair, f"item {place} of {what}")
        return
    assert type(got) is type(expected), f"{what}: {got!r} for {expected!r}"
    dtype = np.asarray(expected).dtype
    if dtype.kind in "fc":
        tolerance = {2: 4e-3, 4: 2e-5, 8: 1e-11}[np.finfo(dtype).dtype.itemsize]
        np.testing.assert_allclose(
            got, expected, tolerance, tolerance, err_msg=what, strict=True
        )
    elif dtype.kind in "iub":
        np.testing.assert_array_equal(got, expected, what, strict=True)


def check(jitted, *arguments):
    """Compares the results and the arguments, or else the kinds of exception."""
    theirs, ours = clone(arguments), clone(arguments)
    try:
        with np.errstate(all="ignore"):
            expected = jitted.py_func(*theirs)
    except (
        ArithmeticError,
        AssertionError,
        IndexError,
        NameError,
        TypeError,
        ValueError,
    ) as error:
        try:
            jitted(*ours)
        except type(error):
            return None
        raise AssertionError(f"no {error!r} was raised") from None
    got = jitted(*ours)
    assert_same(got, expected)
    assert_same(ours, theirs, "the arguments")
    return got


def check_expressions(expressions, *calls, **options):
    """Compiles them as one function. Each call is a dict of the variables that they use."""
    returned = "".join(f"        {it},\n" for it in expressions)
    function = define(f"def f({', '.join(calls[0])}):\n    return (\n{returned}    )\n")
    jitted = polyacc.jit(function, **options)
    for call in calls:
        with np.errstate(all="ignore"):
            expected = function(*clone(call.values()))
        for got, wanted, text in zip(
            jitted(*clone(call.values())), expected, expressions
        ):
            assert_same(got, wanted, text)
