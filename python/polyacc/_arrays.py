"""Arrays of other libraries: how they come in, and how results go back to them."""

import importlib
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyacc._device import DeviceArray, is_instance, is_jax, is_torch, ordinal_of
from polyacc._native import View

# JAX copies a host buffer that is aligned to less.
_JAX_ALIGNMENT = 64


def view(array: Any) -> NDArray[Any] | View | None:
    """The elements of `array` in place, as the extension takes them. `None` if it is no array."""
    if isinstance(array, np.ndarray):
        if is_instance(array, "numpy.ma", "MaskedArray"):
            raise TypeError("compiled code would ignore the mask of a masked array")
        return np.asarray(array)
    if isinstance(array, np.generic | type):
        return None
    if is_torch(array):
        return _view_of_tensor(array)
    if is_jax(array):
        return View.from_dlpack(array.__dlpack__(), False)
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return _view_of_interface(array, interface)
    if hasattr(array, "__dlpack__"):
        try:
            capsule = array.__dlpack__(max_version=(1, 0))
        except TypeError:
            # The protocol's way to find that a producer is older.
            capsule = array.__dlpack__()
        return View.from_dlpack(capsule, True)
    if hasattr(array, "__array_interface__"):
        return np.asarray(array, copy=False)
    try:
        return np.asarray(memoryview(array))
    except TypeError:
        return None


def is_on_device(viewed: object) -> bool:
    return isinstance(viewed, View) and viewed.on_device


def device_view(array: Any) -> View:
    viewed = view(array)
    if not isinstance(viewed, View) or not viewed.on_device:
        raise TypeError(f"expected an array on a GPU, but got {type(array).__name__}")
    return viewed


def dtype_named(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        # The import tells NumPy of its types.
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], like: Any) -> Any:
    """A dense, writable array that a call can take beside `like`. See `adopt`."""
    if like is None or type(like) is np.ndarray:
        return np.empty(shape, dtype)
    if is_torch(like):
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    if is_instance(like, "cupy", "ndarray"):
        with like.device:
            return sys.modules["cupy"].empty(shape, dtype)
    if isinstance(viewed := view(like), View) and viewed.on_device:
        return DeviceArray(shape, dtype, ordinal_of([viewed]))
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + _JAX_ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _JAX_ALIGNMENT)


def adopt(array: Any, like: Any) -> Any:
    """A result, or what `empty` gave, as an array of the library of `like`.

    It shows the same memory, unless that library cannot describe it.
    """
    if isinstance(like, np.ndarray) or not isinstance(array, np.ndarray | DeviceArray):
        return array
    if is_jax(like):
        jax = sys.modules["jax"]
        if isinstance(array, np.ndarray):
            return jax.device_put(array, like.device, may_alias=True)
        return jax.numpy.from_dlpack(array)
    if is_torch(like) and isinstance(array, np.ndarray):
        return _tensor_of(array)
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(array)
    return array


def _view_of_tensor(tensor: Any) -> View:
    if tensor.requires_grad:
        raise TypeError("compiled code has no gradient; pass `tensor.detach()`")
    if tensor.is_conj() or tensor.is_neg():
        raise TypeError(
            "the tensor is a lazy view; pass `tensor.resolve_conj().resolve_neg()`"
        )
    # Unlike `__dlpack__`, this leaves streams alone and takes a tensor of any card.
    return View.from_dlpack(sys.modules["torch"].utils.dlpack.to_dlpack(tensor), True)


def _tensor_of(array: NDArray[Any]) -> Any:
    torch = sys.modules["torch"]
    # PyTorch has no read-only tensors, and no negative strides.
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):
        array = array.copy()
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _view_of_interface(owner: Any, interface: dict[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise TypeError("compiled code would ignore the mask of a masked array")
    dtype = np.dtype(interface["typestr"])
    # The interface has no name for bfloat16 and its like.
    if dtype.kind == "V":
        dtype = np.dtype(getattr(owner, "dtype", dtype))
    address, is_read_only = interface["data"]
    shape, strides = interface["shape"], interface.get("strides")
    return View(owner, address or 0, str(dtype), shape, strides, not is_read_only, True)
