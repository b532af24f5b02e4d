"""The syntax of a Python function, and errors that show a line of it."""

import ast
import dis
import functools
import inspect
import linecache
from collections.abc import Iterator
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
    """Its definition, once that has proved to be what the function's code was made from."""
    code = function.__code__
    where = Location(code.co_filename, code.co_firstlineno, 1)
    # The lines in memory may be older than the code, and those on disk newer.
    for _ in range(2):
        lines = linecache.getlines(where.file, function.__globals__)
        if found := _definition(code, where, tuple(lines)):
            return found
        linecache.checkcache(where.file)
    if not lines:
        raise UnsupportedError(
            f"the source of {function.__qualname__} is not available; "
            "define it in a file or a notebook"
        )
    raise UnsupportedError(
        f"{function.__qualname__} is not a plain `def` or `lambda`, or its file has "
        f"changed since it was loaded{where.show()}"
    )


@functools.lru_cache(maxsize=256)
def _definition(
    code: CodeType, where: Location, lines: tuple[str, ...]
) -> ast.FunctionDef | None:
    try:
        for node in _candidates(code, where.line, lines):
            constants = compile(ast.Module([node], []), where.file, "exec").co_consts
            own = [it for it in constants if isinstance(it, CodeType)][-1]
            # pytest rewrites assertions, with names that no source can have.
            is_rewritten = not all(it.isidentifier() for it in code.co_names)
            if is_rewritten or _operands(own) == _operands(code):
                return node
    except SyntaxError:
        return None
    return None


def _candidates(
    code: CodeType, line: int, lines: tuple[str, ...]
) -> Iterator[ast.FunctionDef]:
    if code.co_name == "<lambda>":
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.Lambda) and node.lineno == line:
                function = ast.parse("def f(): pass").body[0]
                assert isinstance(function, ast.FunctionDef)
                function.args = node.args
                function.body = [ast.copy_location(ast.Return(node.body), node.body)]
                yield ast.copy_location(function, node)
    elif line <= len(lines):
        block = "".join(inspect.getblock(lines[line - 1 :]))
        # An indented definition parses as the body of an `if`, with its own columns.
        head = "if 1:\n" if block[:1].isspace() else ""
        tree = ast.increment_lineno(ast.parse(head + block), line - 1 - bool(head))
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                yield node


def _operands(code: CodeType) -> list[str]:
    """Its names, constants and operators. Unlike opcodes, they do not depend on the code around it."""
    named = {*dis.hasname, *dis.haslocal, *dis.hasconst, *dis.hascompare, *dis.hasfree}
    return [
        repr(it.argval)
        for it in dis.get_instructions(code)
        if (it.opcode in named or it.opname in ("BINARY_OP", "LOAD_SMALL_INT"))
        and not isinstance(it.argval, CodeType | frozenset)
    ]
