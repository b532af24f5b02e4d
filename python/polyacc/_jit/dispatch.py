"""The object that `jit` returns, which finds or compiles the version for each call."""

from __future__ import annotations

import functools
import inspect
import linecache
import re
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, overload

from .._errors import RunError
from .._explain import Explanation, explain
from .._library import compile as compile_mlir
from .._native import describe
from .._options import Options
from .._options import check as check_options
from .builder import Check
from .values import Compiled
from .version import MISS, Version

P = ParamSpec("P")
R = TypeVar("R")

Entry = Callable[[tuple[Any, ...], tuple[int, ...]], Any]


class Jitted(Compiled, Generic[P, R]):
    """A function that is compiled when it is first called with arguments of new types."""

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(
                f"jit takes a Python function, not {type(function).__name__}"
            )
        functools.update_wrapper(self, function)
        #: The function as it was written.
        self.py_func = self._function = function
        self._options = options
        self._signature = inspect.signature(function, follow_wrapped=False)
        kinds = [it.kind for it in self._signature.parameters.values()]
        is_plain = all(it <= inspect.Parameter.POSITIONAL_OR_KEYWORD for it in kinds)
        self._count = len(kinds) if is_plain else -1
        self._entries: dict[Hashable, list[tuple[Entry, list[Check]]]] = {}
        self._constants: dict[str, str] = {}
        # Reads the file now, as it may be edited before the first call.
        linecache.checkcache(function.__code__.co_filename)
        linecache.getlines(function.__code__.co_filename, function.__globals__)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = (
            self._bind(args, kwargs) if kwargs or len(args) != self._count else args
        )
        key, sizes = describe(arguments)
        for entry, checks in self._entries.get(key, ()):
            try:
                result: R = entry(arguments, sizes)
            except RunError as error:
                raise _translate(error, checks) from None
            if result is not MISS:
                return result
        return self._first_call(arguments, key, sizes)

    def _first_call(
        self, arguments: tuple[Any, ...], key: Hashable, sizes: tuple[int, ...]
    ) -> R:
        version = Version(self._function, arguments, self._constants)
        source = version.entry_source()
        compiled = compile_mlir(version.mlir, **self._options)[version.name]
        namespace: dict[str, Any] = {
            "compiled": compiled,
            "describe": describe,
            "MISS": MISS,
        }
        namespace |= version.inputs.namespace
        code = compile(source, f"<polyacc.jit {version.name}>", "exec")
        exec(code, namespace)  # noqa: S102
        entry, checks = namespace["entry"], version.b.checks
        self._entries.setdefault(key, []).append((entry, checks))
        try:
            result: R = entry(arguments, sizes)
        except RunError as error:
            raise _translate(error, checks) from None
        if result is MISS:
            raise RuntimeError(
                "an argument or a global changed while the function was compiled"
            )
        return result

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def mlir(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """The MLIR that a call with these arguments would compile."""
        return Version(
            self._function, self._bind(args, kwargs), dict(self._constants)
        ).mlir

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation:
        """What the compiler does with each loop, for a call with these arguments."""
        version = Version(
            self._function, self._bind(args, kwargs), dict(self._constants)
        )
        files = {it.file for it in version.b.locations}
        sources = {file: "".join(linecache.getlines(file)) for file in sorted(files)}
        return explain(
            version.mlir, self._options, version.name, version.examples(), sources
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self._function.__qualname__


def _translate(error: RunError, checks: list[Check]) -> BaseException:
    """The exception that NumPy or Python would have raised."""
    if found := re.search(r"check (\d+)$", str(error)):
        check = checks[int(found[1])]
        return check.error(check.message + check.location.show())
    return error


@overload
def jit(function: Callable[P, R], /, **options: Unpack[Options]) -> Jitted[P, R]: ...
@overload
def jit(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Compiles a function of NumPy arrays and numbers for the GPU, or else for the CPU.

    Use it as `@jit` or `@jit(**options)`, with the options of `polyacc.compile`.
    """
    check_options(options)
    if function is None:
        return functools.partial(jit, **options)
    return Jitted(function, options)
