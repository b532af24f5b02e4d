"""Which variables a statement reads and writes, so that loops carry no more than they must."""

import ast
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Names = frozenset[str]
NONE: Names = frozenset()


class Summary(NamedTuple):
    # Those that may be read before they are written.
    exposed: Names
    # Those that are written however the code ends.
    killed: Names


def _names(nodes: Iterable[ast.AST | None], context: type[ast.expr_context]) -> Names:
    every = (it for node in nodes if node for it in ast.walk(node))
    return frozenset(
        it.id
        for it in every
        if isinstance(it, ast.Name) and isinstance(it.ctx, context)
    )


def reads(*nodes: ast.AST | None) -> Names:
    return _names(nodes, ast.Load)


def writes(*nodes: ast.AST | None) -> Names:
    return _names(nodes, ast.Store)


@functools.lru_cache(maxsize=4096)
def exits(statement: ast.stmt) -> frozenset[type[ast.stmt]]:
    """The kinds of statement by which control may jump out of it."""
    if isinstance(statement, ast.Break | ast.Continue | ast.Return):
        return frozenset([type(statement)])
    if not isinstance(statement, ast.If | ast.For | ast.While):
        return frozenset()
    body = frozenset().union(*map(exits, statement.body))
    if not isinstance(statement, ast.If):
        body -= {ast.Break, ast.Continue}
    return body.union(*map(exits, statement.orelse))


def always_exits(statements: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(it, ast.Break | ast.Continue | ast.Return)
        or (
            isinstance(it, ast.If) and always_exits(it.body) and always_exits(it.orelse)
        )
        for it in statements
    )


def summary(statements: Sequence[ast.stmt]) -> Summary:
    exposed, written, killed, may_have_left = NONE, NONE, NONE, False
    for statement in statements:
        own = _summary(statement)
        exposed |= own.exposed - written
        written |= own.killed
        killed |= NONE if may_have_left else own.killed
        may_have_left |= bool(exits(statement))
    return Summary(exposed, killed)


@functools.lru_cache(maxsize=4096)
def _summary(statement: ast.stmt) -> Summary:
    match statement:
        case ast.If(test, body, orelse):
            one, other = summary(body), summary(orelse)
            return Summary(
                reads(test) | one.exposed | other.exposed, one.killed & other.killed
            )
        case ast.For(target, iterable, body, orelse):
            inside = summary(body).exposed - writes(target)
            return Summary(
                reads(iterable, target) | inside | summary(orelse).exposed, NONE
            )
        case ast.While(test, body, orelse):
            return Summary(
                reads(test) | summary(body).exposed | summary(orelse).exposed, NONE
            )
        case ast.AugAssign(target):
            return Summary(reads(statement) | writes(target), NONE)
        case ast.AnnAssign(value=None):
            return Summary(NONE, NONE)
    return Summary(reads(statement), writes(statement))


def before(statements: Sequence[ast.stmt], after: Names) -> Names:
    """The live variables, given those that are live where the statements end or jump to."""
    own = summary(statements)
    return own.exposed | (after - own.killed)
