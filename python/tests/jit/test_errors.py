"""Exceptions are NumPy's and Python's, and each shows its line."""

import numpy as np
import polyacc
import pytest
from oracle import check, define


@pytest.mark.everywhere
def test_a_subscript_out_of_bounds_is_an_index_error():
    @polyacc.jit(min_compute=0)
    def gather(x, picks, out):
        for i in range(len(picks)):
            out[i] = x[picks[i]]

    x, picks = np.arange(5.0), np.array([0, -5, 4])
    check(gather, x, picks, np.zeros(3))
    for arguments in [(x, picks * 10**9, np.zeros(3)), (x[:0], picks, np.zeros(3))]:
        with pytest.raises(
            IndexError, match=r"test_errors.py.*\n    out\[i\] = x\[picks\[i\]\]"
        ):
            gather(*arguments)
    whole = np.zeros(4)
    with pytest.raises(IndexError):
        gather(x, picks + 0, whole[:2])
    assert list(whole[2:]) == [0, 0]


def test_what_python_and_numpy_raise_while_running():
    @polyacc.jit
    def fail(case, a, n, x):
        assert case != 0, "no case"
        if case == 1:
            a[:2] = a
        elif case == 2:
            n = 1 // (n - 5)
        elif case == 3:
            x = 1 / x
        elif case == 4:
            a[0] = a[n:n].max()
        elif case == 5:
            a[0] = n * 100
        elif case == 6:
            n = len(a.reshape(2, -1))
        elif case == 7:
            raise KeyError("seven")
        elif case == 8:
            a[0] = np.ones(n * 10**11).sum()
        elif case == 9:
            previous = 1
            for _ in range(100):
                previous, n = n, previous + n
        return n

    errors = [
        AssertionError,
        ValueError,
        ZeroDivisionError,
        ZeroDivisionError,
        ValueError,
    ]
    errors += [OverflowError, ValueError, KeyError, MemoryError, OverflowError]
    for case, error in enumerate(errors):
        with pytest.raises(error, match="test_errors.py"):
            fail(np.array(case), np.ones(3, np.int8), 5, 0.0)
    assert fail(np.array(10), np.ones(3, np.int8), 5, 0.0) == 5


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("print(a)", polyacc.UnsupportedError, "`print` is not supported"),
        ("b = np.sort(a)", polyacc.UnsupportedError, "`numpy.sort` is not supported"),
        ("b = a.sum(where=a > 0)", polyacc.UnsupportedError, "where"),
        ("b = [x for x in a]", polyacc.UnsupportedError, "ListComp"),
        ("b = {}", polyacc.UnsupportedError, "Dict"),
        ("b = [1]; b[0] = 2", polyacc.UnsupportedError, "cannot assign to an item"),
        ("b = [1]; c = b; b += [2]", polyacc.UnsupportedError, "list"),
        ("b = a.flags", polyacc.UnsupportedError, "`flags` of an array"),
        ("b = f(a)", polyacc.UnsupportedError, "recursion"),
        ("b = a if a[0, 0] else 1", polyacc.UnsupportedError, "must have one type"),
        ("b = a.T.reshape(-1); b[0] = 1", polyacc.UnsupportedError, "a view or a copy"),
        (
            "b = a[:, ::2].ravel(); a[0] = 1; a[1] = b[0]",
            polyacc.UnsupportedError,
            "a view or a copy",
        ),
        ("b = a[0, 0, 0]", IndexError, "too many indices"),
        ("b = a[1.5]", IndexError, "only integers"),
        ("a += 1j", TypeError, "Cannot cast"),
        ("b = a.sum(axis=2)", np.exceptions.AxisError, "axis 2"),
        ("b = missing", NameError, "missing"),
    ],
)
def test_what_does_not_compile_shows_its_line(line, error, message):
    function = polyacc.jit(define(f"def f(a):\n    a[0] = 0\n    {line}\n"))
    a = np.ones((2, 3))
    with pytest.raises(error, match=message) as raised:
        function(a)
    assert f"line 3\n    {line}" in "".join(
        [str(raised.value), *getattr(raised.value, "__notes__", [])]
    )
    assert a.all()


def test_arguments_that_cannot_be_taken():
    @polyacc.jit
    def double(a):
        a *= 2

    frozen = np.ones(3)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match=r"`a` is read-only\n.*\n    a \*= 2"):
        double(frozen)
    for strange in (
        np.array(["x"]),
        np.ones(3, ">f8"),
        np.ones((2, 2)).view(np.matrix),
        [1.0],
        {},
    ):
        with pytest.raises((polyacc.UnsupportedError, TypeError)):
            double(strange)
    with pytest.raises(TypeError, match="no option 'speed'"):
        polyacc.jit(speed=1)
    with pytest.raises(polyacc.UnsupportedError, match="source"):
        polyacc.jit(eval("lambda a: a"))(1)


def test_a_file_that_was_edited_is_never_compiled_in_place_of_its_code(tmp_path):
    path = tmp_path / "edited.py"

    def load(expression):
        path.write_text(f"def f(a, b):\n    return {expression}\n")
        namespace = {}
        exec(compile(path.read_text(), path, "exec"), namespace)  # noqa: S102
        return namespace["f"]

    def caller(function):
        return polyacc.jit(lambda: function(5, 3))

    assert caller(load("a - b"))() == 2
    stale, fresh = load("b - a"), load("a * b + 1")
    assert caller(fresh)() == 16
    with pytest.raises(polyacc.UnsupportedError, match="has changed"):
        caller(stale)()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_number_that_is_stored_among_integers_must_fit_where_numpy_says_so():
    @polyacc.jit
    def store(signed, unsigned, x):
        unsigned[0] = x[0]
        signed[0] = x[0]

    for value in (-2.5, 300, np.nan):
        check(
            store, np.zeros(1, np.int8), np.zeros(1, np.uint8), np.array([value], float)
        )
