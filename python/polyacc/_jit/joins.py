"""Variables where control flow joins: after a branch, and at the head of a loop.

A form is a type that fits each value that arrives, and says which SSA values carry it.
Arrays are carried by reference, as Python does, with a token that tells who frees them.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from . import integers, memory
from .affine import SIZE_BITS, ZERO, Affine
from .builder import Builder
from .scalars import Number, affine, common_type, constant, number
from .values import (
    BOOL,
    INT,
    Buffer,
    DType,
    Scalar,
    Unsupported,
    Value,
    View,
    is_known,
    is_number,
    is_python,
    kind_of,
    memref_type,
    mlir_type,
)

# A variable with no value yet, and one whose value nothing will read.
UNBOUND, UNUSED = object(), object()


@dataclass(frozen=True)
class MaybeBound:
    value: Value
    is_bound: str


@dataclass(frozen=True)
class Same:
    """One value arrives on every path that has any."""

    value: Value


@dataclass(frozen=True)
class NumberForm:
    dtype: DType
    is_python: bool
    # Whether a Python int is never negative, which spares subscripts their wrap-around.
    is_natural: bool

    @property
    def is_index(self) -> bool:
        return self.is_python and self.dtype == INT


@dataclass(frozen=True)
class ArrayForm:
    dtype: DType
    # None for a size that differs between paths.
    shape: tuple[Affine | None, ...]
    is_dense: bool
    has_token: bool
    # Those that it may have from before the branch or the loop.
    origins: frozenset[int]


@dataclass(frozen=True)
class Optional:
    form: Form


Form = Same | NumberForm | ArrayForm | Optional | tuple["Form", ...]


class Join:
    """The forms of some variables. They only widen, so tracing a loop again comes to an end."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.forms: dict[str, Form] = {}
        # The pairs of arrays, by their places among all, that may be one.
        self.aliases: set[tuple[tuple[object, ...], ...]] = set()
        # Whatever has a later number or serial is not visible outside.
        self.first_origin = b.number()
        self.first_serial = b.symbol(b.name()).serial
        self.tokens: dict[tuple[object, ...], Affine] = {}

    def admit(
        self,
        names: Sequence[str],
        values: Sequence[Value],
        outside: Mapping[str, Value],
    ) -> bool:
        """Widens the forms for values that arrive from the current block. True if that changed them."""
        before = (dict(self.forms), set(self.aliases))
        for name, value in zip(names, values):
            try:
                form = self.forms.get(name, Same(UNUSED))
                self.forms[name] = self._widen(form, value, value is outside.get(name))
            except Unsupported as error:
                subject = f"`{name}`" if name.isidentifier() else "the result"
                raise Unsupported(f"{subject} is {error}") from None
        for (one, x), (other, y) in itertools.combinations(self._arrays(values), 2):
            if self.b.may_alias(x.buffer, y.buffer):
                self.aliases.add((one, other))
        return before != (self.forms, self.aliases)

    def _widen(self, form: Form, value: Value, is_outside: bool) -> Form:
        if value is UNUSED or isinstance(form, Same) and _is_same(form.value, value):
            return form
        if (
            isinstance(form, Optional)
            or value is UNBOUND
            or isinstance(value, MaybeBound)
        ):
            inner = form.form if isinstance(form, Optional) else form
            value = value.value if isinstance(value, MaybeBound) else value
            return Optional(
                inner if value is UNBOUND else self._widen(inner, value, is_outside)
            )
        if isinstance(form, Same) and form.value is UNUSED:
            is_visible = (
                is_outside
                or is_known(value)
                or not isinstance(value, Scalar | View | tuple)
            )
            return Same(value) if is_visible else self._form(value)
        if isinstance(form, Same):
            if isinstance(form.value, tuple):
                items = type(form.value)(map(Same, form.value))
                return self._widen(items, value, is_outside)
            if is_number(form.value) and is_number(value):
                return self._numbers(form.value, value)
            if not (isinstance(form.value, View) and isinstance(value, View)):
                raise Unsupported(_differ(kind_of(form.value), kind_of(value)))
            form = self._form(form.value)
        if (
            isinstance(form, tuple)
            and type(value) is type(form)
            and len(form) == len(value)
        ):
            return type(form)(
                self._widen(one, it, is_outside) for one, it in zip(form, value)
            )
        if isinstance(form, NumberForm) and is_number(value):
            # It stands for the earlier values, which are admitted again after each change.
            zero = form.dtype.type(0)
            wider = self._numbers(zero.item() if form.is_python else zero, value)
            return dataclasses.replace(
                wider, is_natural=wider.is_natural and form.is_natural
            )
        if isinstance(form, ArrayForm) and isinstance(value, View):
            return self._arrays_form(form, value)
        known = {NumberForm: "a number", ArrayForm: "an array"}.get(
            type(form), "a tuple of another length"
        )
        raise Unsupported(_differ(known, kind_of(value)))

    def _form(self, value: Value) -> Form:
        if isinstance(value, tuple):
            return type(value)(self._widen(Same(UNUSED), it, False) for it in value)
        if isinstance(value, Scalar):
            return self._numbers(value, value)
        sizes = (it.substitute(self.b.guards.values) for it in value.shape)
        shape = tuple(
            it
            if all(own.python or own.serial < self.first_serial for own in it.symbols)
            else None
            for it in sizes
        )
        origins = frozenset(it for it in value.buffer.origins if it < self.first_origin)
        is_dense = value.is_whole and value.buffer.is_dense
        return ArrayForm(
            value.dtype, shape, is_dense, value.buffer.token != ZERO, origins
        )

    def _numbers(self, one: Value, other: Value) -> NumberForm:
        dtype = common_type(self.b, one, other)
        python = is_python(one) and is_python(other)
        is_natural = (
            python
            and dtype == INT
            and self.b.holds(affine(self.b, one), affine(self.b, other))
        )
        return NumberForm(dtype, python, is_natural)

    def _arrays_form(self, form: ArrayForm, view: View) -> ArrayForm:
        own = self._form(view)
        assert isinstance(own, ArrayForm)
        if (form.dtype, len(form.shape)) != (own.dtype, len(own.shape)):
            kinds = (
                f"a {len(it.shape)}-dimensional array of {it.dtype}"
                for it in (form, own)
            )
            raise Unsupported(_differ(*kinds))
        shape = (
            one if one is not None and self.b.equal(one, other) else None
            for one, other in zip(form.shape, view.shape)
        )
        return ArrayForm(
            form.dtype,
            tuple(shape),
            form.is_dense and own.is_dense,
            form.has_token or own.has_token,
            form.origins | own.origins,
        )

    def _leaves(
        self, values: Sequence[Value]
    ) -> Iterator[tuple[tuple[object, ...], Form, Value]]:
        """Each number and array that is carried, with a path that names it."""

        def visit(
            path: tuple[object, ...], form: Form, value: Value
        ) -> Iterator[tuple[tuple[object, ...], Form, Value]]:
            if isinstance(form, Optional):
                flag = (
                    Scalar(BOOL, value.is_bound)
                    if isinstance(value, MaybeBound)
                    else value is not UNBOUND
                )
                yield (*path, "is bound"), NumberForm(BOOL, True, False), flag
                value = value.value if isinstance(value, MaybeBound) else value
                yield from visit(path, form.form, UNUSED if value is UNBOUND else value)
            elif isinstance(form, tuple):
                for place, own in enumerate(form):
                    yield from visit(
                        (*path, place), own, value if value is UNUSED else value[place]
                    )
            elif not isinstance(form, Same):
                yield path, form, value

        for (name, form), value in zip(self.forms.items(), values):
            yield from visit((name,), form, value)

    def _arrays(self, values: Sequence[Value]) -> list[tuple[tuple[object, ...], View]]:
        return [
            (path, it) for path, _, it in self._leaves(values) if isinstance(it, View)
        ]

    @property
    def types(self) -> list[str]:
        types = []
        for _, form, _ in self._leaves([UNUSED] * len(self.forms)):
            if isinstance(form, ArrayForm):
                types.append(memref_type(form.dtype, len(form.shape), form.is_dense))
                types += ["index"] * form.has_token
            elif isinstance(form, NumberForm):
                types.append("index" if form.is_index else mlir_type(form.dtype))
        return types

    def _token(self, path: tuple[object, ...]) -> Affine:
        """The token of an allocation that this variable, and no earlier one, has taken over."""
        if path not in self.tokens:
            self.tokens[path] = Affine.of(self.b.number())
        return self.tokens[path]

    def send(self, values: Sequence[Value], ends_block: bool) -> list[str]:
        """The SSA values for `values`. At the end of a block, frees what they do not keep."""
        b, sent, arrays = self.b, [], self._arrays(values)
        for path, form, value in self._leaves(values):
            if isinstance(form, NumberForm):
                value = False if value is UNUSED else value
                sent.append(
                    b.index(affine(b, value))
                    if form.is_index
                    else number(b, value, form.dtype).ssa
                )
            elif isinstance(form, ArrayForm) and value is UNUSED:
                type_ = memref_type(form.dtype, len(form.shape), form.is_dense)
                sent += [b.value(f"ub.poison : {type_}"), b.index(ZERO)][
                    : 1 + form.has_token
                ]
            elif isinstance(form, ArrayForm):
                sent.append(memory.as_buffer(b, value, form.is_dense).ssa)
                if form.has_token:
                    token = (
                        self._hand_on(path, value.buffer, arrays)
                        if ends_block
                        else value.buffer.token
                    )
                    sent.append(b.index(token))
        if ends_block:
            release(b, [view.buffer for _, view in arrays])
        return sent

    def _hand_on(
        self,
        path: tuple[object, ...],
        buffer: Buffer,
        arrays: list[tuple[tuple[object, ...], View]],
    ) -> Affine:
        """The token that `buffer` has outside the current block."""
        b, token = self.b, self._token(path)
        for other, view in reversed(
            list(itertools.takewhile(lambda it: it[0] != path, arrays))
        ):
            if b.may_alias(view.buffer, buffer):
                token = _pick(
                    b,
                    _is_equal(b, view.buffer.token, buffer.token),
                    self._token(other),
                    token,
                )
        result = buffer.token
        for owned, own_token in b.block.owned:
            if b.may_alias(owned, buffer):
                result = _pick(b, _is_equal(b, buffer.token, own_token), token, result)
        return result

    def receive(self, names: Sequence[str]) -> list[Value]:
        """The values that SSA `names` carry. The current block becomes their owner."""
        b, given = self.b, iter(names)
        buffers: dict[tuple[object, ...], Buffer] = {}
        shared = {pair: b.number() for pair in self.aliases}

        def build(path: tuple[object, ...], form: Form) -> Value:
            if isinstance(form, Same):
                return form.value
            if isinstance(form, tuple):
                return type(form)(
                    build((*path, place), own) for place, own in enumerate(form)
                )
            if isinstance(form, Optional):
                is_bound, value = next(given), build(path, form.form)
                return UNBOUND if value is UNUSED else MaybeBound(value, is_bound)
            ssa = next(given)
            if isinstance(form, NumberForm) and form.is_index:
                symbol = b.symbol(ssa)
                if form.is_natural:
                    symbol.low, symbol.cases = ZERO, [[symbol.affine]]
                return Scalar(INT, symbol.affine, True)
            if isinstance(form, NumberForm):
                return Scalar(form.dtype, ssa, form.is_python)
            own = [
                b.number(),
                *(origin for pair, origin in shared.items() if path in pair),
            ]
            token = b.symbol(next(given)).affine if form.has_token else ZERO
            buffer = buffers[path] = Buffer(
                ssa, form.dtype, (), form.is_dense, form.origins.union(own), token
            )
            type_ = memref_type(form.dtype, len(form.shape), form.is_dense)
            buffer.shape = tuple(
                _size(b, ssa, axis, type_) if size is None else size
                for axis, size in enumerate(form.shape)
            )
            if form.has_token:
                b.block.owned.append((buffer, self._token(path)))
            return buffer.view

        values = [build((name,), form) for name, form in self.forms.items()]
        for (one, x), (other, y) in itertools.combinations(buffers.items(), 2):
            if (one, other) not in self.aliases:
                x.distinct.append(y)
                y.distinct.append(x)
        return values


def _differ(one: str, other: str) -> str:
    return f"{one} on one path and {other} on another, but must have one type"


def _is_same(one: Value, other: Value) -> bool:
    if isinstance(one, tuple) and type(other) is type(one):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if is_number(one) and not isinstance(one, Scalar):
        return repr(one) == repr(other)
    return type(one) is type(other) and bool(one == other)


def _size(b: Builder, memref: str, axis: int, type_: str) -> Affine:
    ssa = b.value(f"memref.dim {memref}, {b.index(Affine.of(axis))} : {type_}")
    symbol = b.symbol(ssa, SIZE_BITS)
    symbol.low, symbol.cases = ZERO, [[symbol.affine]]
    return symbol.affine


def _is_equal(b: Builder, one: Affine, other: Affine) -> Number:
    if (one - other).terms:
        return Number(b, BOOL, b.compare("eq", one, other))
    return constant(b, one == other, BOOL)


def _pick(b: Builder, test: Number, then: Affine, otherwise: Affine) -> Affine:
    if test.known is None:
        return integers.choose(b, test.ssa, then, otherwise)
    return then if test.known else otherwise


def release(b: Builder, kept: Sequence[Buffer]) -> None:
    """Frees what the current block owns, but for the allocations of `kept`."""
    for buffer, token in b.block.owned:
        tests = [(_is_equal(b, buffer.token, token), True)]
        tests += [
            (_is_equal(b, it.token, token), False)
            for it in kept
            if b.may_alias(it, buffer)
        ]
        if any(
            test.known is not None and test.known != wanted for test, wanted in tests
        ):
            continue
        text = f"memref.dealloc {buffer.ssa} : {buffer.type}"
        if open_ := [
            test if wanted else ~test for test, wanted in tests if test.known is None
        ]:
            with memory.only_if(b, functools.reduce(Number.__and__, open_).ssa):
                b.emit(text)
        else:
            b.emit(text)
