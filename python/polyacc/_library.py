"""`polyacc.compile`, and the functions that it gives."""

import numbers
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from polyacc import _arrays, _device, _explain, _loader, _native
from polyacc._errors import CompileWarning
from polyacc._options import Options


class _Source(NamedTuple):
    text: bytes
    name: str
    options: Mapping[str, object]


class Function:
    """A compiled function. Several threads may call it at once."""

    def __init__(self, entry: _native.Entry, source: _Source) -> None:
        self._entry, self._source = entry, source
        self._call = entry.call
        self._parameters, self._results = entry.parameters, entry.results
        self.__name__ = entry.name

    def __call__(self, *arguments: Any, out: Any = None, stream: Any = None) -> Any:
        """Returns `None`, the one result, or a tuple of them.

        With arrays on a GPU, the work goes to `stream`, or else to the current stream of
        the first array's library. `out` then has a buffer for each returned array.
        """
        if out is None and stream is None:
            result = self._call(arguments)
            if result is not NotImplemented:
                return result
        return self._convert_and_call(arguments, out, stream)

    def explain(self, *arguments: Any) -> _explain.Explanation:
        """What the compiler does with the source, and with arguments what a call costs."""
        values = {}
        if arguments:
            for position, value in enumerate(self._convert(arguments)):
                if isinstance(value, numbers.Integral):
                    values[position] = str(int(value))
                elif shape := getattr(value, "shape", ()):
                    values[position] = "x".join(map(str, shape))
        text, name, options = self._source
        return _explain.explain(text, options, self.__name__, values, {}, name=name)

    def __repr__(self) -> str:
        parameters, results = (
            ", ".join(spelled for spelled, _, _ in types)
            for types in (self._parameters, self._results)
        )
        return f"<polyacc.Function {self.__name__}({parameters}) -> ({results})>"

    def _convert(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments, with each array as NumPy's or as a view."""
        name, expected = self.__name__, len(self._parameters)
        if len(arguments) != expected:
            raise TypeError(
                f"'{name}' takes {expected} arguments, not {len(arguments)}"
            )
        converted = list(arguments)
        for position, (spelled, _, sizes) in enumerate(self._parameters):
            if sizes is None:
                continue
            converted[position] = _arrays.view(arguments[position])
            if converted[position] is None:
                raise TypeError(
                    f"argument {position} of '{name}' is {spelled}, but was given "
                    f"a value of type {type(arguments[position]).__name__}"
                )
        return tuple(converted)

    def _convert_and_call(
        self, arguments: tuple[Any, ...], out: Any, stream: Any
    ) -> Any:
        converted = self._convert(arguments)
        arrays = [
            (given, view)
            for given, view, (_, _, sizes) in zip(
                arguments, converted, self._parameters
            )
            if sizes is not None
        ]
        on_device = [_arrays.is_on_device(view) for _, view in arrays]
        if any(on_device) and not all(on_device):
            raise TypeError(
                f"'{self.__name__}' was given arrays both on the host and on a GPU; "
                "move them all to one"
            )
        if any(on_device) or (out is not None and not arrays):
            return self._call_on_device(converted, arrays, out, stream)
        if out is not None or stream is not None:
            raise TypeError("`out` and `stream` are for calls with arrays on a GPU")

        def adopt(value: Any) -> Any:
            is_array = isinstance(value, np.ndarray)
            return _arrays.adopt(value, arrays[0][0]) if is_array else value

        result = self._call(converted)
        return tuple(map(adopt, result)) if isinstance(result, tuple) else adopt(result)

    def _call_on_device(
        self,
        arguments: tuple[Any, ...],
        arrays: list[tuple[Any, _native.View]],
        out: Any,
        stream: Any,
    ) -> Any:
        if not self._entry.has_device_entry:
            raise TypeError(
                f"'{self.__name__}' cannot run on arrays on a GPU: it must be compiled for "
                "one, and leave its arrays to offloaded loops. `explain` says where it does not"
            )
        buffers = self._buffers(arrays, out)
        outputs = [(buffer, _arrays.device_view(buffer)) for buffer in buffers]
        with _device.working_on(arrays + outputs, stream) as handle:
            views = [view for _, view in outputs]
            scalars = iter(self._entry.call_on_device(arguments, views, handle))
        if out is None:
            buffers = [_arrays.adopt(buffer, arrays[0][0]) for buffer in buffers]
        returned = iter(buffers)
        results = [
            next(scalars if sizes is None else returned) for *_, sizes in self._results
        ]
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    def _buffers(self, arrays: list[tuple[Any, _native.View]], out: Any) -> list[Any]:
        """A buffer on the device for each returned array."""
        wanted = [result for result in self._results if result[2] is not None]
        if out is not None:
            given = list(out) if isinstance(out, tuple | list) else [out]
            if len(given) != len(wanted):
                raise TypeError(
                    f"'{self.__name__}' returns {len(wanted)} arrays, but `out` has {len(given)}"
                )
            return given
        buffers = []
        for spelled, dtype, sizes in wanted:
            shape = tuple(size for size in sizes or () if size is not None)
            if list(shape) != sizes:
                raise TypeError(
                    f"'{self.__name__}' returns {spelled}, whose sizes are not static. "
                    "On a GPU, pass a buffer for it as `out`"
                )
            buffers.append(
                _arrays.empty(shape, _arrays.dtype_named(dtype), arrays[0][0])
            )
        return buffers


class Library:
    """The public functions of a source, as attributes and by `[name]`.

    Iterating gives their names. The code stays loaded until the process ends.
    """

    __slots__ = ("__dict__", "__weakref__")

    def __init__(self, functions: Mapping[str, Function]) -> None:
        vars(self).update(functions)

    def __getitem__(self, name: str) -> Function:
        function: Function = vars(self)[name]
        return function

    def __getattr__(self, name: str) -> Function:
        known = ", ".join(self) or "none"
        raise AttributeError(f"no function named {name!r}; the library has {known}")

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __repr__(self) -> str:
        return f"<polyacc.Library of {', '.join(self) or 'nothing'}>"


def compile(
    source: str | bytes | os.PathLike[str], **options: Unpack[Options]
) -> Library:
    """Compiles MLIR, given as text, as bytecode or by its path, and loads it.

    With no `target`, it is compiled for this process's GPU, or else for the CPU.
    """
    text, name = _read(source)
    entries, said = _loader.load(text, name, options)
    if said:
        warnings.warn(said, CompileWarning, stacklevel=2)
    whole = _Source(text, name, options)
    return Library({entry.name: Function(entry, whole) for entry in entries})


def _read(source: object) -> tuple[bytes, str]:
    if isinstance(source, bytes):
        return source, "<bytes>"
    if isinstance(source, str):
        has_extension = "\n" not in source and source.endswith((".mlir", ".mlirbc"))
        if not has_extension and not os.path.isfile(source):
            return source.encode(), "<string>"
    elif not isinstance(source, os.PathLike):
        raise TypeError(f"the source is MLIR or its path, not {type(source).__name__}")
    return Path(source).read_bytes(), os.fsdecode(source)
