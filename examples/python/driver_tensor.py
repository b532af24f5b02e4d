"""A minimal CUDA tensor on the driver API, for machines that have no PyTorch."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Driver:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *arguments: object) -> None:
        status = self.library[name](*arguments)
        if status != 0:
            raise RuntimeError(f"{name} failed with CUDA error {status}")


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
    """A copy on the device of a row-major array."""

    def __init__(self, driver: Driver, array: NDArray[np.float32]) -> None:
        self.driver, self.shape = driver, array.shape
        self.address, self.size = c_uint64(), c_size_t(array.nbytes)
        driver.call("cuMemAlloc_v2", byref(self.address), self.size)
        host = c_void_p(array.ctypes.data)
        driver.call("cuMemcpyHtoD_v2", self.address, host, self.size)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.address.value, False)
        return {"version": 2, "typestr": "<f4", "shape": self.shape, "data": data}

    def to_host(self) -> NDArray[np.float32]:
        """Waits for the default stream."""
        array = np.empty(self.shape, np.float32)
        host = c_void_p(array.ctypes.data)
        self.driver.call("cuMemcpyDtoH_v2", host, self.address, self.size)
        return array
