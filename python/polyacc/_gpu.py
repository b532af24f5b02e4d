"""Whether this process has a GPU to compile for."""

import ctypes
import functools
import glob
import os
from pathlib import Path

from polyacc import _cache, _command
from polyacc._errors import CompileError

_CHOICE_OF_CARD = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "POLYACC_EMULATOR_ARCH")


def driver_name() -> str:
    return os.environ.get("POLYACC_DRIVER") or "libcuda.so.1"


def is_required() -> bool:
    return os.environ.get("POLYACC_REQUIRE_GPU", "") not in ("", "0")


def arch() -> str | None:
    """The architecture of the first card, such as `sm_90`, if there is a usable one."""
    return _find(driver_name(), *map(os.environ.get, _CHOICE_OF_CARD))


@functools.cache
def _find(driver: str, *choice: str | None) -> str | None:
    if driver == "none":
        return None
    # Starting the driver can take seconds, so a card is remembered until the machine
    # restarts. A failure may pass, and is not.
    key = _cache.key("arch", _machine(driver), choice)
    if known := _cache.load(key):
        return known.decode()
    try:
        ctypes.CDLL(driver)
        # A started driver does not survive a fork, so a child asks it.
        found = _command.run(["python-arch"])[0].strip()
    except (OSError, CompileError):
        return None
    _cache.store(key, found.encode())
    return found


def _machine(driver: str) -> list[object]:
    """What tells one boot, one container and one driver from another."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    cards = sorted(glob.glob("/dev/nvidia[0-9]*"))
    # Each `polyacc emulate` names a new copy of the same file.
    if os.path.isfile(driver):
        return [boot, cards, os.path.getsize(driver)]
    return [boot, cards, driver, os.environ.get("LD_LIBRARY_PATH")]
