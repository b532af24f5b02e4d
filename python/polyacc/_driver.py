"""The few calls of the CUDA driver that arrays on a GPU need."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from polyacc import _gpu
from polyacc._errors import RunError

_OUT_OF_MEMORY = 2
_DISABLE_TIMING = 2
_DEVICE_ORDINAL = 9


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_gpu.driver_name())
    except OSError as error:
        raise RunError(f"no CUDA driver ({error})") from None


def _call(name: str, *arguments: object) -> None:
    status = getattr(_library(), name)(*arguments)
    if status != 0:
        kind = MemoryError if status == _OUT_OF_MEMORY else RunError
        raise kind(f"{name} failed with CUDA error {status}")


def ordinal(address: int) -> int:
    """The number of the card whose memory is at `address`."""
    found = c_int()
    if _library().cuPointerGetAttribute(
        byref(found), _DEVICE_ORDINAL, c_uint64(address)
    ):
        raise ValueError(f"an array at {address:#x} claims to be on a GPU, and is not")
    return found.value


def current_ordinal() -> int | None:
    """The card of this thread's context, if it has one."""
    found = c_int()
    return None if _library().cuCtxGetDevice(byref(found)) else found.value


@functools.cache
def _primary_context(card: int) -> c_void_p:
    context = c_void_p()
    _call("cuInit", 0)
    _call("cuDevicePrimaryCtxRetain", byref(context), card)
    return context


@contextlib.contextmanager
def on_card(card: int) -> Iterator[None]:
    """Makes the card's primary context current, unless the thread has one of that card."""
    if current_ordinal() == card:
        yield
        return
    _call("cuCtxPushCurrent_v2", _primary_context(card))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def order(first: int, then: int) -> None:
    """Makes the stream `then` wait for what is now in the stream `first`."""
    event = c_void_p()
    _call("cuEventCreate", byref(event), _DISABLE_TIMING)
    try:
        _call("cuEventRecord", event, c_void_p(first))
        _call("cuStreamWaitEvent", c_void_p(then), event, 0)
    finally:
        _call("cuEventDestroy_v2", event)


def wait(stream: int) -> None:
    _call("cuStreamSynchronize", c_void_p(stream))


def allocate(card: int, size: int) -> int:
    address = c_uint64()
    with on_card(card):
        _call("cuMemAlloc_v2", byref(address), c_size_t(size))
    return address.value


def free(card: int, address: int) -> None:
    """Waits for the work that may use the memory. That of a lost context is gone already."""
    with contextlib.suppress(RunError), on_card(card):
        _call("cuCtxSynchronize")
        _call("cuMemFree_v2", c_uint64(address))


def download(card: int, address: int, host: int, size: int) -> None:
    with on_card(card):
        _call("cuMemcpyDtoH_v2", c_void_p(host), c_uint64(address), c_size_t(size))
