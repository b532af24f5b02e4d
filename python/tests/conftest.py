"""The tests run twice: with no driver, and under `polyacc emulate`. Their markers say where."""

import ctypes
import json
import os
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

REPORT = os.environ.get("POLYACC_EMULATOR_REPORT")
NON_BLOCKING = 1


def pytest_collection_modifyitems(config, items):
    def is_for_emulator(item):
        return any(map(item.get_closest_marker, ["emulator", "everywhere"]))

    if REPORT:
        config.hook.pytest_deselected(
            items=[i for i in items if not is_for_emulator(i)]
        )
        items[:] = filter(is_for_emulator, items)
        return
    for item in items:
        if item.get_closest_marker("emulator"):
            item.add_marker(pytest.mark.skip(reason="it needs `polyacc emulate`"))


@pytest.fixture(scope="session")
def on_emulator():
    return REPORT is not None


class Driver:
    """The emulated driver, with the first card's context current."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        context = c_void_p()
        self.call("cuDevicePrimaryCtxRetain", byref(context), c_int(0))
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        assert self.library[name](*arguments) == 0, name

    def new_stream(self):
        stream = c_void_p()
        self.call("cuStreamCreate", byref(stream), NON_BLOCKING)
        return stream.value

    def report(self):
        """What has run so far. Work that waits in a stream is not in it."""
        self.library.polyacc_emulator_save_report()
        with open(REPORT) as file:
            return json.load(file)


@pytest.fixture(scope="session")
def driver():
    return Driver()


@pytest.fixture(scope="session")
def launches(request):
    """A function that counts this process's kernel launches so far."""
    if not REPORT:
        return lambda: 0
    driver = request.getfixturevalue("driver")
    return lambda: sum(kernel["launches"] for kernel in driver.report()["kernels"])


class DriverArray:
    """A copy on the device of a row-major array. It works in a stream of its own."""

    def __init__(self, driver, array, stream=None):
        self.driver, self.source = driver, np.array(array, order="C")
        self.shape, self.dtype = self.source.shape, self.source.dtype
        self.stream = stream or driver.new_stream()
        self.address, self.size = c_uint64(), c_size_t(self.source.nbytes)
        driver.call("cuMemAlloc_v2", byref(self.address), self.size)
        host = c_void_p(self.source.ctypes.data)
        driver.call(
            "cuMemcpyHtoDAsync_v2", self.address, host, self.size, c_void_p(self.stream)
        )
        self.__cuda_array_interface__ = {
            "version": 3,
            "typestr": self.dtype.str,
            "shape": self.shape,
            "data": (self.address.value, False),
            "stream": self.stream,
        }

    def to_host(self):
        array, stream = np.empty(self.shape, self.dtype), c_void_p(self.stream)
        host = c_void_p(array.ctypes.data)
        self.driver.call("cuMemcpyDtoHAsync_v2", host, self.address, self.size, stream)
        self.driver.call("cuStreamSynchronize", stream)
        return array


@pytest.fixture(scope="session")
def device(driver):
    """A function that copies an array to the emulated card."""
    return lambda array, stream=None: DriverArray(driver, array, stream)
