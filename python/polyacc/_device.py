"""Arrays on a GPU: their card, their streams, and results that no library has allocated."""

import contextlib
import math
import operator
import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyacc import _driver
from polyacc._native import View

_INTERFACE = "__cuda_array_interface__"
# The array interface and DLPack forbid 0 for the default stream.
_LEGACY_STREAM = 1
_DLPACK_CUDA = 2
_DLPACK_NO_SYNC = -1


class DeviceArray:
    """A dense array on a GPU, returned where the arguments' library cannot allocate one.

    Other libraries take it by DLPack or by `__cuda_array_interface__`, with no copy.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], card: int) -> None:
        if any(size < 0 for size in shape):
            raise ValueError(f"no array has the shape {shape}")
        self.shape, self.dtype, self._card = tuple(shape), dtype, card
        size = math.prod(shape) * dtype.itemsize
        self._address = _driver.allocate(card, size) if size else 0
        if size:
            weakref.finalize(self, _driver.free, card, self._address).atexit = False

    # Each call that takes the array orders its work with the default stream. Unlike the
    # stream of the call, that one is sure to live as long as the array.
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self._address, False),
            "stream": _LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._card

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("the array can only be shared in place")
        if stream and stream not in (_LEGACY_STREAM, _DLPACK_NO_SYNC):
            with _driver.on_card(self._card):
                _driver.order(first=0, then=stream)
        view = View(self, self._address, self.dtype.name, self.shape, None, True, True)
        return view.to_dlpack(self._card)

    def to_numpy(self) -> NDArray[Any]:
        """A copy on the host, once the work on the array is done."""
        array = np.empty(self.shape, self.dtype)
        if array.size:
            _driver.download(self._card, self._address, array.ctypes.data, array.nbytes)
        return array

    def __repr__(self) -> str:
        return (
            f"<polyacc.DeviceArray {self.shape} of {self.dtype} on card {self._card}>"
        )


def is_instance(value: object, module: str, name: str) -> bool:
    """A library that nobody has imported has no arrays."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_torch(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def is_jax(value: object) -> bool:
    return is_instance(value, "jax", "Array")


def ordinal_of(views: Sequence[View]) -> int:
    """The one card that holds the arrays. An empty array is on none."""
    cards = {_driver.ordinal(view.address) for view in views if 0 not in view.shape}
    if len(cards) > 1:
        raise ValueError(f"the arrays are on different GPUs: {sorted(cards)}")
    return cards.pop() if cards else _driver.current_ordinal() or 0


@contextlib.contextmanager
def working_on(arrays: Sequence[tuple[Any, View]], chosen: Any) -> Iterator[int]:
    """Gives the stream for work on `arrays`, in a context of their card.

    The work follows what their libraries have queued, and precedes what those queue next.
    """
    named = [own for array, _ in arrays if (own := _stream_of(array)) is not None]
    stream = next(iter(named), 0) if chosen is None else _handle(chosen)
    # DLPack has ordered its producer's work before the default stream's.
    has_hidden = any(_hides_its_stream(array) for array, _ in arrays)
    others = {*named, *([0] if has_hidden else [])} - {stream}
    with _driver.on_card(ordinal_of([view for _, view in arrays])):
        for other in others:
            _driver.order(first=other, then=stream)
        try:
            yield stream
        finally:
            for other in others:
                _driver.order(first=stream, then=other)
        if has_hidden and chosen is None:
            _driver.wait(stream)


def _hides_its_stream(array: Any) -> bool:
    """Such a library cannot be made to wait, so the call does, unless it is given a stream."""
    return is_jax(array) or not (is_torch(array) or hasattr(array, _INTERFACE))


def _stream_of(array: Any) -> int | None:
    """The stream in which the array's library would now work on it, if it names one."""
    if is_torch(array):
        return _handle(sys.modules["torch"].cuda.current_stream(array.device))
    stream = None if is_jax(array) else getattr(array, _INTERFACE, {}).get("stream")
    return None if stream is None else _handle(stream)


def _handle(stream: Any) -> int:
    """The `CUstream` of a number, or of a stream of PyTorch, CuPy or `cuda.core`."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    number = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(number, "__index__") or number < 0:
        raise TypeError(f"{stream!r} is not a CUDA stream")
    return 0 if number == _LEGACY_STREAM else operator.index(number)
