"""A minimal CUDA tensor on the driver API, for machines that have no PyTorch."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

NON_BLOCKING = 1
DISABLE_TIMING = 2


class Driver:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *arguments: object) -> None:
        status = self.library[name](*arguments)
        if status != 0:
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def order(self, first: int, then: int) -> None:
        """Makes the stream `then` wait for what is now in the stream `first`."""
        event = c_void_p()
        self.call("cuEventCreate", byref(event), DISABLE_TIMING)
        self.call("cuEventRecord", event, c_void_p(first))
        self.call("cuStreamWaitEvent", c_void_p(then), event, 0)
        self.call("cuEventDestroy_v2", event)


@contextmanager
def primary_context() -> Iterator[Driver]:
    """Makes the first GPU's context current. Its memory is freed with it."""
    driver, device, context = Driver(), c_int(), c_void_p()
    driver.call("cuInit", 0)
    driver.call("cuDeviceGet", byref(device), 0)
    driver.call("cuDevicePrimaryCtxRetain", byref(context), device)
    try:
        driver.call("cuCtxSetCurrent", context)
        yield driver
    finally:
        driver.call("cuDevicePrimaryCtxRelease_v2", device)


class DriverTensor:
    """A copy on the device of a row-major array. It works in a stream of its own."""

    def __init__(self, driver: Driver, array: NDArray[np.float32]) -> None:
        self.driver, self.shape = driver, array.shape
        self.is_read_only = not array.flags.writeable
        self.address, self.size = c_uint64(), c_size_t(array.nbytes)
        self.stream = c_void_p()
        driver.call("cuStreamCreate", byref(self.stream), NON_BLOCKING)
        driver.call("cuMemAlloc_v2", byref(self.address), self.size)
        host = c_void_p(array.ctypes.data)
        driver.call("cuMemcpyHtoDAsync_v2", self.address, host, self.size, self.stream)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "typestr": "<f4",
            "shape": self.shape,
            "data": (self.address.value, self.is_read_only),
            "stream": self.stream.value,
        }

    def to_host(self) -> NDArray[np.float32]:
        array = np.empty(self.shape, np.float32)
        host, driver = c_void_p(array.ctypes.data), self.driver
        driver.call("cuMemcpyDtoHAsync_v2", host, self.address, self.size, self.stream)
        driver.call("cuStreamSynchronize", self.stream)
        return array
