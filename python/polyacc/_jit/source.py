"""The syntax of a Python function, and errors that show a line of it."""

import ast
import functools
import inspect
import linecache
from dataclasses import dataclass
from types import CodeType, FunctionType

from .._errors import CompileError


class UnsupportedError(CompileError):
    """The function uses a part of Python or NumPy that `jit` does not compile."""


@dataclass(frozen=True)
class Location:
    file: str
    line: int
    column: int

    def show(self) -> str:
        """As a traceback shows it."""
        text = linecache.getline(self.file, self.line).strip()
        return f'\n  File "{self.file}", line {self.line}\n    {text}'


def syntax(function: FunctionType) -> ast.FunctionDef:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    where = Location(code.co_filename, code.co_firstlineno, 1)
    if len(lines) < where.line:
        raise UnsupportedError(
            f"the source of {function.__qualname__} is not available; "
            "define it in a file or a notebook"
        )
    found = _parse(code, where, tuple(lines))
    if found is None:
        raise UnsupportedError(
            f"cannot tell the source of {function.__qualname__}: it must be a plain `def`, "
            f"or the only `lambda` on its line, in a file that has not changed{where.show()}"
        )
    return found


@functools.lru_cache(maxsize=256)
def _parse(
    code: CodeType, where: Location, lines: tuple[str, ...]
) -> ast.FunctionDef | None:
    try:
        if code.co_name == "<lambda>":
            return _lambda(ast.parse("".join(lines)), where.line)
        block = "".join(inspect.getblock(lines[where.line - 1 :]))
        # An indented definition parses as the body of an `if`, with its own columns.
        head = "if 1:\n" if block[:1].isspace() else ""
        tree = ast.parse(head + block)
    except SyntaxError:
        return None
    ast.increment_lineno(tree, where.line - 1 - bool(head))
    definitions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    found = next(definitions, None)
    return found if found and found.name == code.co_name else None


def _lambda(module: ast.Module, line: int) -> ast.FunctionDef | None:
    nodes = ast.walk(module)
    match [it for it in nodes if isinstance(it, ast.Lambda) and it.lineno == line]:
        case [only]:
            function = ast.parse("def f(): pass").body[0]
            assert isinstance(function, ast.FunctionDef)
            function.body = [ast.copy_location(ast.Return(only.body), only.body)]
            return ast.copy_location(function, only)
    return None
