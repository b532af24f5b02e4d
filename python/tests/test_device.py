"""Calls on arrays of the emulated card, which runs a stream only when something waits for it."""

import ctypes
import gc
import os
import subprocess
import sys

import numpy as np
import polyacc
import pytest
from polyacc import _arrays, _native

pytestmark = pytest.mark.emulator

SOURCE = """
!vector = memref<?xf32, strided<[?]>>
func.func @scale(%a: f32, %x: !vector) {
  %zero = arith.constant 0 : index
  %n = memref.dim %x, %zero : !vector
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : !vector
    %w = arith.mulf %a, %v : f32
    affine.store %w, %x[%i] : !vector
  }
  return
}
func.func @add(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %z = arith.addf %x, %y : tensor<?xf32>
  return %z : tensor<?xf32>
}
func.func @first_and_squares(%x: memref<8xf32>) -> (f32, memref<8xf32>) {
  %y = memref.alloc() : memref<8xf32>
  linalg.mul ins(%x, %x : memref<8xf32>, memref<8xf32>) outs(%y : memref<8xf32>)
  %first = affine.load %x[0] : memref<8xf32>
  return %first, %y : f32, memref<8xf32>
}
func.func private @opaque(%x: memref<?xf32>) { return }
func.func @on_host(%x: memref<?xf32>) {
  func.call @opaque(%x) : (memref<?xf32>) -> ()
  return
}
"""
SQUARES = """
func.func @fill(%v: f32, %x: memref<8xf32>) {
  linalg.fill ins(%v : f32) outs(%x : memref<8xf32>)
  return
}
func.func @squares(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.mulf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
"""
X = np.arange(1, 9, dtype=np.float32)


@pytest.fixture(scope="module")
def library():
    return polyacc.compile(SOURCE)


def test_a_call_works_in_place_and_does_not_wait(library, device, driver, launches):
    x = device(X)
    library.scale(1.0, x)
    x.to_host()
    before, launched = driver.report(), launches()
    library.scale(2.0, x)
    assert launches() == launched
    driver.call("cuStreamSynchronize", ctypes.c_void_p(x.stream))
    assert launches() == launched + 1
    assert all(
        driver.report()[key] == before[key]
        for key in ["bytes_to_device", "bytes_to_host"]
    )
    assert x.to_host().tolist() == (2 * X).tolist()


def test_strides_of_the_interface_are_followed(library, device):
    x = device(X)
    x.__cuda_array_interface__ |= {"shape": (4,), "strides": (8,)}
    library.scale(0.0, x)
    assert x.to_host().tolist() == [0, 2, 0, 4, 0, 6, 0, 8]


def test_a_chosen_stream_is_ordered_with_those_of_the_arrays(library, device, driver):
    x, y, z = device(X), device(2 * X), device(0 * X)
    assert library.add(x, y, out=z, stream=driver.new_stream()) is z
    assert z.to_host().tolist() == (3 * X).tolist()


def test_the_work_goes_to_the_chosen_stream(library, device, driver):
    x, stream, graph = device(X), driver.new_stream(), ctypes.c_void_p()
    x.to_host()
    x.__cuda_array_interface__["stream"] = None
    driver.call("cuStreamBeginCapture_v2", ctypes.c_void_p(stream), 0)
    library.scale(2.0, x, stream=stream)
    driver.call("cuStreamEndCapture", ctypes.c_void_p(stream), ctypes.byref(graph))
    nodes = ctypes.c_size_t()
    driver.call("cuGraphGetNodes", graph, None, ctypes.byref(nodes))
    assert nodes.value == 1 and x.to_host().tolist() == X.tolist()


class ByDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def test_a_returned_array_stays_on_the_card_and_travels_by_dlpack(library, device):
    first, squares = library.first_and_squares(device(X))
    assert first == 1 and isinstance(squares, polyacc.DeviceArray)
    library.scale(2.0, ByDlpack(squares))
    library.scale(3.0, squares)
    assert squares.to_numpy().tolist() == (6 * X * X).tolist()
    view = _native.View.from_dlpack(squares.__dlpack__(), True)
    del squares
    gc.collect()
    assert library.first_and_squares(ByView(view))[0] == 6


class ByView:
    def __init__(self, view):
        self.__dlpack__ = lambda: view.to_dlpack(0)


def test_empty_gives_a_buffer_beside_an_array(library, device):
    x = device(X)
    z = _arrays.empty((8,), X.dtype, x)
    (kinds, overlaps), sizes = _native.describe((x, z, x))
    assert kinds[1] == (polyacc.DeviceArray, "float32", 1, "C", True, True)
    assert (overlaps, sizes) == (((0, 2),), (8, 8, 8))
    library.add(x, x, out=z)
    assert _arrays.adopt(z, x).to_numpy().tolist() == (2 * X).tolist()


def test_misuse_is_refused(library, device):
    x = device(X)
    with pytest.raises(TypeError, match="both on the host and on a GPU"):
        library.add(x, X)
    with pytest.raises(TypeError, match="pass a buffer for it as `out`"):
        library.add(x, x)
    with pytest.raises(TypeError, match="expected an array on a GPU"):
        library.add(x, x, out=X.copy())
    with pytest.raises(TypeError, match="`out` array 0 of 'add' .* an array of int32"):
        library.add(x, x, out=device(X.astype(np.int32)))
    with pytest.raises(polyacc.RunError, match="assumption"):
        library.add(x, x, out=device(X[:4]))
    with pytest.raises(TypeError, match="cannot run on arrays on a GPU"):
        library.on_host(x)
    with pytest.raises(TypeError, match="not a CUDA stream"):
        library.scale(2.0, x, stream="default")
    x.__cuda_array_interface__["data"] = (x.address.value, True)
    with pytest.raises(ValueError, match="read-only"):
        library.scale(2.0, x)
    x.__cuda_array_interface__["data"] = (X.ctypes.data, False)
    with pytest.raises(ValueError, match="claims to be on a GPU"):
        library.scale(2.0, x)
    assert x.to_host().tolist() == X.tolist()


def test_a_call_goes_to_the_card_of_its_arrays():
    script = f"""
import numpy, polyacc
library = polyacc.compile({SQUARES!r})
x, other = (polyacc.DeviceArray((8,), numpy.dtype("f"), card) for card in (1, 0))
library.fill(3, x)
y = library.squares(x)
print(y.__dlpack_device__()[1], y.to_numpy()[7])
try:
    library.squares(x, out=other)
except ValueError as error:
    print(error)
"""
    variables = {"POLYACC_EMULATOR_ARCH": "sm_80,sm_80", "POLYACC_EMULATOR_REPORT": ""}
    said = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | variables
    )
    assert said == b"1 9.0\nthe arrays are on different GPUs: [0, 1]\n"
