"""Calls on arrays of the host: what goes in, what comes back, and what is refused."""

import array
import gc
import os
import threading
import time
import weakref

import ml_dtypes
import numpy as np
import polyacc
import pytest
from polyacc import _native

TYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int64,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}
EXCHANGE = """
func.func @"exchange_T"(%new: T, %x: memref<?xT>) -> (T, memref<?xT>) {
  %old = affine.load %x[1] : memref<?xT>
  affine.store %new, %x[1] : memref<?xT>
  return %old, %x : T, memref<?xT>
}"""
SOURCE = """
!any = memref<?x?xf32, strided<[?, ?], offset: ?>>
!tail = memref<?xf32, strided<[1], offset: 1>>
memref.global "private" constant @table : memref<3xi32> = dense<[1, 2, 3]>

func.func @copy(%from: !any, %to: memref<?x3xf32>) {
  linalg.copy ins(%from : !any) outs(%to : memref<?x3xf32>)
  return
}
func.func @filled(%n: index, %v: f32) -> memref<?xf32> {
  %x = memref.alloc(%n) : memref<?xf32>
  linalg.fill ins(%v : f32) outs(%x : memref<?xf32>)
  return %x : memref<?xf32>
}
func.func @doubled(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @tail(%x: memref<?xf32>) -> !tail {
  %zero = arith.constant 0 : index
  %n = memref.dim %x, %zero : memref<?xf32>
  %m = affine.apply affine_map<()[n] -> (n - 1)>()[%n]
  %t = memref.subview %x[1][%m][1] : memref<?xf32> to !tail
  return %t : !tail
}
func.func @same(%x: memref<?xf32> {llvm.readonly}) -> memref<?xf32> {
  return %x : memref<?xf32>
}
func.func @first(%x: !tail) -> f32 {
  %v = affine.load %x[0] : !tail
  return %v : f32
}
func.func @whole_and_tail(%n: index) -> (memref<?xf32>, !tail) {
  %one = arith.constant 1.0 : f32
  %x = func.call @filled(%n, %one) : (index, f32) -> memref<?xf32>
  %t = func.call @tail(%x) : (memref<?xf32>) -> !tail
  return %x, %t : memref<?xf32>, !tail
}
func.func @constants() -> memref<3xi32> {
  %t = memref.get_global @table : memref<3xi32>
  return %t : memref<3xi32>
}
func.func @checked(%ok: i1) -> memref<4xf32> {
  %x = memref.alloc() : memref<4xf32>
  cf.assert %ok, "it is not ok"
  return %x : memref<4xf32>
}
func.func private @usleep(i32) -> i32
func.func @sleep(%microseconds: i32) {
  func.call @usleep(%microseconds) : (i32) -> i32
  return
}
"""


@pytest.fixture(scope="module")
def library():
    return polyacc.compile(SOURCE + "".join(EXCHANGE.replace("T", t) for t in TYPES))


def matrix(rows=2):
    return np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)


@pytest.mark.parametrize("name", TYPES)
def test_each_type_goes_in_and_comes_back(library, name):
    dtype = np.dtype(TYPES[name])
    value = {"b": True, "i": -3, "c": 1.5 - 2j}.get(dtype.kind, -1.5)
    x = np.zeros(3, dtype)
    old, same = library[f"exchange_{name}"](value, x)
    assert (old, x.tolist()) == (0, [0, value, 0])
    assert same.dtype == dtype and same.base is x
    old, _ = library[f"exchange_{name}"](dtype.type(0), x)
    assert (old, type(old), x.tolist()) == (value, type(value), [0, 0, 0])


def test_an_integer_may_be_signed_or_not(library):
    x = np.array([0, 200], np.uint8)
    assert library.exchange_i8(255, x)[0] == 200 - 256
    assert x[1] == 255
    x = np.zeros(2, np.uint64)
    library.exchange_i64(np.uint64(2**64 - 1), x)
    assert x[1] == 2**64 - 1


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("i1", 2, OverflowError),
        ("i8", 256, OverflowError),
        ("i8", np.int64(-129), OverflowError),
        ("i64", 2**64, OverflowError),
        ("index", 2**63, OverflowError),
        ("f16", 1e5, OverflowError),
        ("f64", 10**400, OverflowError),
        ("i32", 1.0, TypeError),
        ("i32", np.float32(1), TypeError),
        ("f64", np.complex64(1), TypeError),
        ("f64", "1", TypeError),
        ("f64", np.ones(1), TypeError),
        ("complex<f32>", None, TypeError),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_scalar_that_does_not_fit_is_refused(library, name, value, error):
    with pytest.raises(error, match=f"argument 0 of 'exchange_{name}' is {name}, but"):
        library[f"exchange_{name}"](value, np.zeros(2, TYPES[name]))


@pytest.mark.parametrize(
    "view",
    [
        matrix(4)[::2],
        matrix()[::-1, ::-1],
        matrix(3).T,
        np.broadcast_to(np.float32(7), (5, 3)),
        matrix(0),
    ],
)
def test_a_strided_parameter_takes_any_view(library, view):
    copy = np.full(view.shape, -1, np.float32)
    assert library.copy(view, copy) is None
    assert copy.tolist() == view.tolist()


def test_a_static_offset_does_not_move_the_array(library):
    assert library.first(np.array([4, 5], np.float32)) == 4


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("to", "error", "given"),
    [
        (matrix().astype(np.float64), TypeError, "an array of float64"),
        (matrix().astype(np.int32), TypeError, "an array of int32"),
        (matrix().astype(">f4"), TypeError, "an array of >f4"),
        (matrix().astype(object), TypeError, "an array of object"),
        (matrix().tolist(), TypeError, "a value of type list"),
        (np.float32(1), TypeError, "a value of type float32"),
        (matrix().ravel(), ValueError, r"an array with the shape \[6\]"),
        (matrix().reshape(3, 2), ValueError, r"an array with the shape \[3, 2\]"),
        (
            matrix(4)[::2],
            ValueError,
            r"an array with the strides \[6, 1\], not \[3, 1\]",
        ),
        (read_only(matrix()), ValueError, "a read-only array"),
        (
            np.ndarray((2, 3), "f", bytearray(25), 1),
            ValueError,
            "an array whose .* not aligned",
        ),
    ],
)
def test_an_array_that_does_not_fit_is_refused(library, to, error, given):
    expected = r"argument 1 of 'copy' is memref<\?x3xf32>, but was given "
    with pytest.raises(error, match=expected + given):
        library.copy(matrix(), to)


def test_sizes_that_an_operation_ties_together_must_agree(library):
    to = matrix()
    with pytest.raises(
        ValueError, match="size 0 of argument 1 .* size 0 of argument 0.* 2 and 9"
    ):
        library.copy(matrix(9) + 1, to)
    assert to.tolist() == matrix().tolist()


def test_other_misuse_is_refused(library):
    with pytest.raises(TypeError, match="takes 2 arguments, not 1"):
        library.copy(matrix())
    with pytest.raises(TypeError, match="mask"):
        library.copy(np.ma.array(matrix()), matrix())
    with pytest.raises(TypeError, match="arrays on a GPU"):
        library.copy(matrix(), matrix(), stream=0)


class ByDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


class ByOldDlpack:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class ByInterface:
    def __init__(self, array):
        self.array, self.__array_interface__ = array, array.__array_interface__


@pytest.mark.parametrize("wrap", [ByDlpack, ByOldDlpack, ByInterface, memoryview])
def test_each_protocol_passes_an_array_in_place(library, wrap):
    source, to = matrix(4)[1::2], matrix()
    library.copy(wrap(source), wrap(to))
    assert to.tolist() == source.tolist()
    if wrap is not ByOldDlpack:
        with pytest.raises(ValueError, match="read-only"):
            library.copy(source, wrap(read_only(to)))


def test_a_buffer_of_the_standard_library_is_an_array(library):
    assert library.doubled(array.array("f", [1, 2])).tolist() == [2, 4]


@pytest.mark.parametrize("wrap", [lambda x: x, ByDlpack])
def test_a_view_keeps_its_argument_alive(library, wrap):
    x = np.arange(4, dtype=np.float32)
    tail = library.tail(wrap(x))
    tail[0] = 9
    assert x.tolist() == [0, 9, 2, 3]
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is not None
    del tail
    assert alive() is None


def test_a_view_of_what_is_read_only_is_too(library):
    assert not library.same(read_only(np.ones(2, np.float32))).flags.writeable
    table = library.constants()
    assert table.tolist() == [1, 2, 3] and not table.flags.writeable


def test_results_of_one_allocation_share_its_owner(library):
    whole, tail = library.whole_and_tail(3)
    assert whole.base is tail.base
    whole[2] = 5
    del whole
    others = [library.filled(3, 0.0) for _ in range(8)]
    assert tail.tolist() == [1, 5] and not np.any(others)


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_result_is_freed_with_its_array(library):
    before = resident_bytes()
    for _ in range(100):
        assert library.filled(1 << 20, 2.0)[-1] == 2
    assert resident_bytes() - before < 100 << 20
    assert library.filled(0, 2.0).shape == (0,)


def test_a_failed_assertion_is_an_exception(library):
    with pytest.raises(polyacc.RunError, match="it is not ok$"):
        library.checked(False)
    assert library.checked(True).shape == (4,)


def test_other_threads_run_during_a_call(library):
    threads = [
        threading.Thread(target=library.sleep, args=[100_000]) for _ in range(20)
    ]
    start = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert 0.1 <= time.monotonic() - start < 1.5


def test_describe_gives_kinds_overlaps_and_sizes():
    a = np.zeros((4, 6))
    arguments = a[:2], 1, a[2:].T, np.float32(1), a[::-3, 1], b"xy", a[:0], "text"
    (kinds, overlaps), sizes = _native.describe(arguments)
    assert kinds == (
        (np.ndarray, "float64", 2, "C", True, False),
        int,
        (np.ndarray, "float64", 2, "F", True, False),
        np.float32,
        (np.ndarray, "float64", 1, "S", True, False),
        (bytes, "uint8", 1, "C", False, False),
        (np.ndarray, "float64", 2, "C", True, False),
        str,
    )
    assert overlaps == ((0, 4), (2, 4))
    assert sizes == (2, 6, 6, 2, 2, 2, 0, 6)


def test_jax_arrays_are_read_and_come_back(library):
    jax = pytest.importorskip("jax")
    x = jax.numpy.arange(3.0)
    doubled = library.doubled(x)
    assert isinstance(doubled, jax.Array) and doubled.tolist() == [0, 2, 4]
    assert library.same(x).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="read-only"):
        library.exchange_bf16(1.0, x.astype("bfloat16"))
    buffer = polyacc._arrays.empty((2, 3), np.dtype("float32"), x)
    library.copy(jax.numpy.ones((2, 3)), buffer)
    adopted = polyacc._arrays.adopt(buffer, x)
    assert adopted.unsafe_buffer_pointer() == buffer.ctypes.data and adopted.sum() == 6


def test_pytorch_tensors_are_used_in_place_and_come_back(library):
    torch = pytest.importorskip("torch")
    source, to = torch.arange(6.0).reshape(3, 2).T, torch.zeros(2, 3)
    library.copy(source, to)
    assert torch.equal(source, to)
    assert torch.equal(library.doubled(to[1]), 2 * to[1])
    x = torch.zeros(2, dtype=torch.bfloat16)
    _, same = library.exchange_bf16(1.5, x)
    assert (same.dtype, same.data_ptr(), x.tolist()) == (
        x.dtype,
        x.data_ptr(),
        [0, 1.5],
    )
    buffer = polyacc._arrays.empty((2, 3), np.dtype("float32"), x)
    library.copy(source, buffer)
    assert torch.equal(polyacc._arrays.adopt(buffer, x), source)
    with pytest.raises(TypeError, match="detach"):
        library.doubled(torch.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="resolve_conj"):
        library["exchange_complex<f32>"](0, torch.ones(2, dtype=torch.complex64).conj())
