"""The compiler's options, from keywords to a command line."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict

from polyacc import _gpu


class Options(TypedDict, total=False):
    """The options of `polyacc compile --help`, with `_` for `-`. `None` is the default."""

    target: Literal["cuda", "cpu"] | None
    fallback: Literal["original", "cpu"] | None
    processor: Literal["x86-64-v3", "x86-64-v4"] | None
    arch: str | Sequence[str] | None
    fp: Literal["reorder", "strict", "fast"] | None
    min_compute: int | None
    tuning: str | os.PathLike[str] | None
    tile: str | None
    block_size: int | None
    wavefront_tile: int | None
    time_tile: int | None
    shared_bytes: int | None
    disable: str | Sequence[str] | None
    schedule: str | os.PathLike[str] | None
    memory: Literal["copy", "managed"] | None
    unaligned: bool | None
    only: str | None


_SWITCHES = ("unaligned",)
_FILES = ("tuning", "schedule")


def check(options: Mapping[str, object]) -> None:
    """Refuses an unknown name. The values are the compiler's to judge."""
    for name in options:
        if name not in Options.__annotations__:
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"there is no option {name!r}; the options are {known}")


def flags(options: Mapping[str, object]) -> list[str]:
    """The command line of `options`, with the target and the card that suit this process."""
    check(options)
    chosen = {name: value for name, value in options.items() if value is not None}
    arch = None if chosen.get("target") == "cpu" else _gpu.arch()
    if arch:
        chosen.setdefault("arch", arch)
    if "target" not in chosen:
        # Only code for a GPU reports that a required one is missing.
        for_gpu = {"target": "cuda", "fallback": "cpu"}
        chosen = (for_gpu if arch or _gpu.is_required() else {"target": "cpu"}) | chosen
    if _has_avx512():
        chosen.setdefault("processor", "x86-64-v4")
    return [flag for name in sorted(chosen) for flag in _spell(name, chosen[name])]


@functools.cache
def _has_avx512() -> bool:
    with open("/proc/cpuinfo", "rb") as lines:
        first = next((line for line in lines if line.startswith(b"flags")), b"")
    return {b"avx512bw", b"avx512cd", b"avx512dq", b"avx512vl"} <= set(first.split())


def file_contents(options: Mapping[str, object]) -> list[bytes]:
    paths = (options.get(name) for name in _FILES)
    return [Path(_text(path)).read_bytes() for path in paths if path is not None]


def _spell(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if name in _SWITCHES:
        if not isinstance(value, bool):
            raise ValueError(f"the option {name} is True or False, not {value!r}")
        return [flag] if value else []
    values = value if isinstance(value, list | tuple) else [value]
    return [f"{flag}={_text(each)}" for each in values]


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)
