from os import PathLike
from typing import Any, Literal, TypeAlias, final

from typing_extensions import CapsuleType

# An array's type, dtype and rank, its layout, and whether it is writable and on a device.
# The layout is dense and row-major, else dense and column-major, else strided.
_ArrayKind: TypeAlias = tuple[type, str, int, Literal["C", "F", "S"], bool, bool]
# The kind of each argument, and the pairs of arrays whose ranges of bytes intersect.
_Key: TypeAlias = tuple[tuple[_ArrayKind | type, ...], tuple[tuple[int, int], ...]]
# A type as MLIR spells it, its dtype, and an array's sizes, where `None` is `?`.
_Type: TypeAlias = tuple[str, str, list[int | None] | None]

__all__ = ["Entry", "View", "describe", "load"]

def describe(arguments: tuple[object, ...]) -> tuple[_Key, tuple[int, ...]]: ...
def load(path: str | PathLike[str], manifest: str) -> list[Entry]: ...

@final
class View:
    def __new__(
        cls,
        owner: object,
        address: int,
        dtype: str,
        sizes: tuple[int, ...],
        strides: tuple[int, ...] | None,
        is_writable: bool,
        on_device: bool,
    ) -> View: ...
    @staticmethod
    def from_dlpack(capsule: CapsuleType, is_writable: bool) -> View: ...
    def to_dlpack(self, device: int) -> CapsuleType: ...
    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def on_device(self) -> bool: ...

@final
class Entry:
    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> list[_Type]: ...
    @property
    def results(self) -> list[_Type]: ...
    @property
    def has_device_entry(self) -> bool: ...
    def call(self, arguments: tuple[object, ...]) -> Any: ...
    def call_on_device(
        self, arguments: tuple[object, ...], buffers: list[View], stream: int
    ) -> list[Any]: ...
