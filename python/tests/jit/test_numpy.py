"""Each operator and function of NumPy's that `jit` takes, against NumPy."""

import itertools

import numpy as np
import polyacc
import pytest
from oracle import check, check_expressions

RANDOM = np.random.default_rng(0)
EVERY_TYPE = [
    *(
        f"x {it} y"
        for it in ["+", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", ">="]
    ),
    *(
        f"np.{it}(x, y)"
        for it in [
            "minimum",
            "maximum",
            "fmin",
            "fmax",
            "fmod",
            "logical_and",
            "logical_xor",
        ]
    ),
    *(
        f"np.{it}(x)"
        for it in ["abs", "isnan", "isinf", "isfinite", "logical_not", "square"]
    ),
    "x + 1",
    "x * 0.5",
    "x < -300",
    "x.astype(bool)",
    "x.astype(np.float32)",
]
SIGNED_AND_UNSIGNED = [
    *(f"x {it} y" for it in ["-", "&", "|", "^", "<<", ">>"]),
    *[
        "-x",
        "~x",
        "np.sign(x)",
        "x ** 3",
        "x ** (y & 7)",
        "x // 3",
        "x % 3",
        "x.astype(np.int16)",
    ],
]


def pairs(first, second):
    """Every pair of edge cases."""

    def edges(dtype):
        if dtype.kind == "b":
            return [False, True]
        if dtype.kind == "f":
            return [0.0, -0.0, 1, -1, 0.1, 2.5, -7.5, 3e4, np.inf, -np.inf, np.nan]
        limits = np.iinfo(dtype)
        return [
            it
            for it in (limits.min, -7, -1, 0, 1, 2, 7, 70, limits.max)
            if it >= limits.min
        ]

    x, y = zip(*itertools.product(edges(np.dtype(first)), edges(np.dtype(second))))
    return {"x": np.array(x, first), "y": np.array(y, second)}


@pytest.mark.parametrize(
    "types",
    [
        pytest.param(("i8", "i8"), marks=pytest.mark.everywhere),
        *[("i1", "i1"), ("u1", "u1"), ("u4", "i2"), ("i8", "u8"), ("?", "?")],
        *[("f8", "f8"), ("f4", "i2"), ("f2", "f2")],
    ],
    ids="-".join,
)
def test_operators_promote_and_round_as_numpy_does(types):
    is_integer = np.result_type(*types).kind in "iu"
    check_expressions(
        EVERY_TYPE + SIGNED_AND_UNSIGNED * is_integer, pairs(*types), min_compute=0
    )


@pytest.mark.parametrize(
    "dtype", [pytest.param("f8", marks=pytest.mark.everywhere), "f4"]
)
def test_functions_of_floats(dtype):
    unary = (
        "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh "
        "tanh arcsinh arccosh arctanh floor ceil trunc rint sign signbit reciprocal degrees radians"
    )
    binary = "power arctan2 hypot copysign logaddexp"
    expressions = [f"np.{it}(x)" for it in unary.split()] + [
        f"np.{it}(x, y)" for it in binary.split()
    ]
    expressions += [
        "x ** 2",
        "x ** -1",
        "x ** 0.5",
        "2 ** x",
        "np.round(x, 1)",
        "np.clip(x, -1, y)",
    ]
    check_expressions(expressions, pairs(dtype, dtype), min_compute=0)


def test_complex_numbers():
    x, y = RANDOM.normal(size=(2, 9)) + 1j * RANDOM.normal(size=(2, 9))
    expressions = [
        "x * y - 2j",
        "x / y",
        "abs(x * 1e200)",
        "np.exp(x)",
        "np.sqrt(x)",
        "x ** y",
        "x == y",
    ]
    expressions += [
        "x.real + y.imag",
        "x.conj() @ y",
        "x.sum()",
        "x.astype(np.complex64) * 2",
        "x[0]",
    ]
    check_expressions(expressions, {"x": x, "y": y})


GROUPS = {
    "reductions": """
        c.sum(); c.sum(axis=(0, -1), keepdims=True); c.max(1); np.min(c, axis=0); c.mean(axis=2)
        c.std(); np.var(a, axis=0, ddof=1); np.prod(a, 1); (a > 0).any(0); np.all(a > -9)
        a.argmax(); a.argmin(0); n.sum(); n.mean(); np.count_nonzero(n, 0); np.linalg.norm(a, axis=1)
        n.cumsum(); np.cumprod(a, axis=1); np.trace(a); np.maximum.reduce(n); sum(u); max(u); any(u > 0); all(u > 0)""",
    "products": """
        a @ a.T; a @ u; u @ u; a.T[0] @ a; c @ a.T; a @ c.swapaxes(1, 2); np.dot(a, u); np.dot(2, u)
        np.outer(u, n); np.subtract.outer(u, a); n @ n.T; np.vdot(a, a); np.einsum("ij,kj", a, n)
        np.einsum("bii->b", c[:, :, :3]); np.dot(a, u, out=np.empty(3))""",
    "linear algebra": """
        np.linalg.solve(a @ a.T, a); np.linalg.inv(a[:, :3]); np.linalg.cholesky(a @ a.T); np.cov(a)""",
    "shapes": """
        a.T; c.transpose(1, 2, 0); np.moveaxis(c, 0, -1); c.reshape(-1, 4); (c + 1).reshape(6, 2, 2)
        a.T.reshape(2, 6); c[1].ravel(); a.flatten(); np.expand_dims(u, 0); a[:1].squeeze()
        np.flip(c, 1); np.diag(a); np.diag(u); np.triu(a, 1); np.tril(a); c.shape; a.size; len(c)
        np.concatenate((a, n)); np.hstack((u, u[1:])); np.vstack((a, u)); np.stack((a, a), -1)
        np.roll(a, -5); np.roll(a, 1, 1); np.repeat(a, 2, 0); np.diff(a); a[..., None, ::-2]""",
    "creation": """
        np.zeros((2, len(u)), np.int32); np.ones(3); np.full(a.shape, 2); np.zeros_like(n)
        np.full_like(a, 7, dtype=bool); np.eye(3, len(u), 1); np.arange(len(u), -3, -2)
        np.arange(0.5, u[0] + 5, 0.7); np.linspace(-1, u[0], 5); np.array([[u[0], 2], [3, 4]])
        np.mgrid[0:2, 1 : len(u)][1]; np.float32(u[0]); np.histogram(c, 4); np.array(u[0])
        np.meshgrid(u, a[:, 0]); np.ascontiguousarray(a.T); np.allclose(a, a + 1e-9)""",
    "advanced indexing": """
        u[n]; a[n[0] % 3]; a[:, n[1]]; c[1, :, n[0]]; c[[0, 1], :, [2, -1]]; c[:, n % 3, n]
        a[a > 0]; a[a[:, 0] > 0]; a[:, u > 0]; a[a > 0].mean(); (a[a > 0] * 2).max(); np.where(a > 0)
        a[[0, 1]]; np.where(n, a, 0); (1.5, 2.5, 3.5, 4.5)[n[0, 0]]""",
}


@pytest.mark.parametrize("group", GROUPS)
def test_functions_of_arrays(group):
    expressions = [
        it.strip() for it in GROUPS[group].strip().replace("\n", ";").split(";")
    ]
    arrays = {
        name: RANDOM.normal(size=shape)
        for name, shape in [("u", 4), ("a", (3, 4)), ("c", (2, 3, 4))]
    }
    check_expressions(
        expressions, arrays | {"n": RANDOM.integers(-4, 4, (3, 4), np.int8)}
    )


def test_numbers_of_python():
    expressions = [
        "i // j",
        "i % j",
        "i / j",
        "i ** 2",
        "-i >> 1",
        "i & j",
        "abs(i)",
        "min(i, j, 2)",
    ]
    expressions += [
        "x // 0.3",
        "x % j",
        "int(x)",
        "round(x)",
        "math.floor(x)",
        "math.hypot(x, i)",
    ]
    expressions += [
        "math.exp(x)",
        "i < x <= 2",
        "i and j",
        "not i",
        "divmod(i, j)",
        "float(i)",
        "i in (7, 8)",
    ]
    check_expressions(
        expressions, {"i": 7, "j": -2, "x": -2.5}, {"i": -7, "j": 3, "x": 1.5}
    )


def test_a_long_sum_of_float32_is_as_accurate_as_numpys():
    check(
        polyacc.jit(lambda x: x.sum(), fp="strict"), np.full(3_000_000, 0.1, np.float32)
    )


@pytest.mark.everywhere
def test_overlapping_slices_are_read_before_they_are_written():
    @polyacc.jit(min_compute=0)
    def shift(a, b):
        a[1:] += a[:-1]
        a[:] = a.T
        a -= a[0]
        b[:-1] = 2 * a[1:, 0]
        a[::-1, 1], b[:] = b + 1, a[:, 1] + 1
        np.add.at(b, np.array([0, 0, 1]), 1)
        b[np.array([0, 0, 1])] += 1

    a = RANDOM.normal(size=(5, 5))
    check(shift, a, np.zeros(5))
    check(shift, a, a[:, 0])


def test_numpys_scalars_as_arguments():
    values = [
        np.True_,
        np.float16(1.5),
        np.complex64(1j),
        np.uint64(2**64 - 1),
        np.int8(127),
        2**62,
    ]
    names = "abcdef"
    check_expressions([f"{it} + 1" for it in names], dict(zip(names, values)))
