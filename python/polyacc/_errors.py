"""The package's exceptions."""


class CompileError(Exception):
    """A source cannot be compiled. The message says where and why."""


class CompileWarning(UserWarning):
    """The compiler has ignored or left out a part of a source."""


class RunError(RuntimeError):
    """A call has failed. What it was to write is undefined."""
