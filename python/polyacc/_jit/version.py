"""One version of a function: its MLIR, and the Python that guards and calls it."""

import inspect
import re
from collections.abc import Sequence
from types import FunctionType

from .._native import describe
from . import elementwise, results
from .affine import Symbol
from .builder import Builder
from .inputs import Input, Inputs
from .source import Location, UnsupportedError
from .statements import Frame
from .values import Unsupported

# What an entry returns for a call that its guards refuse.
MISS = object()


class Version:
    def __init__(
        self,
        function: FunctionType,
        arguments: Sequence[object],
        constants: dict[str, str],
    ) -> None:
        code = function.__code__
        b = self.b = Builder(Location(code.co_filename, code.co_firstlineno, 1))
        self.inputs = Inputs(b, constants)
        self.name = (
            function.__name__
            if function.__name__.isascii() and function.__name__.isidentifier()
            else "function"
        )
        self.count = len(arguments)
        try:
            values = {
                name: self.inputs.capture(value, f"a{place}", False, name)
                for place, (name, value) in enumerate(
                    zip(
                        inspect.signature(function, follow_wrapped=False).parameters,
                        arguments,
                    )
                )
            }
            result = Frame(self.inputs, function, ()).call(values)
            self.results = results.Results(
                self.inputs, elementwise.in_memory(b, result)
            )
        except Unsupported as error:
            raise UnsupportedError(f"{error}{b.location.show()}") from None
        except Exception as error:
            error.add_note(b.location.show().lstrip("\n"))
            raise
        for origin, name in self.inputs.read_only.items():
            if origin in b.written:
                raise ValueError(
                    f"assignment destination `{name}` is read-only{b.written[origin].show()}"
                )
        self.parameters = [*self.inputs.inputs, *self.results.outputs]
        self.mlir = self._mlir()

    def _definition(self, symbol: Symbol) -> list[str]:
        """Of a size or another parameter. What the guards tie to others is computed from those."""
        b = self.b
        if symbol in b.guards.values:
            value = symbol.affine.substitute(b.guards.values)
            names = [f"s{place}" for place in range(len(value.terms))]
            operands = ", ".join(it.ssa for it in value.symbols)
            text = f"affine.apply affine_map<()[{', '.join(names)}] -> ({value.spell(names)})>()[{operands}]"
        elif symbol in self.inputs.sizes:
            text = self.inputs.sizes[symbol]
        else:
            self.parameters.append(Input(symbol.ssa, "index", str(symbol.python)))
            return []
        return [b.locate(f"{symbol.ssa} = {text}")]

    def _mlir(self) -> str:
        b = self.b
        code = [*b.prologue.lines, *b.body.lines]
        used = set(re.findall(r"%\w+", "\n".join(code)))
        symbols = [it for it in b.symbols.values() if it.python is not None]
        for symbol in symbols:
            if symbol.ssa in used:
                used.update(
                    it.ssa for it in symbol.affine.substitute(b.guards.values).symbols
                )
        definitions = [
            line for it in symbols if it.ssa in used for line in self._definition(it)
        ]
        arguments = ", ".join(
            f"{it.ssa}: {it.type}"
            + (
                " {llvm.readonly}"
                if it.buffer and not it.buffer.origins & b.written.keys()
                else ""
            )
            for it in self.parameters
        )
        lines = [
            f"func.func @{self.name}({arguments}) -> ({', '.join(self.results.types)}) {{",
            *(f"  {line}" for line in (*b.constants.lines, *definitions, *code)),
            b.locate("}"),
            *(
                f"#l{number} = loc({_quote(it.file)}:{it.line}:{it.column})"
                for it, number in b.locations.items()
            ),
        ]
        return "\n".join(lines) + "\n"

    def examples(self) -> dict[int, str]:
        """The shapes and the integers of this call, as `polyacc explain --arg` takes them."""
        shapes = {
            place: it.buffer.shape
            for place, it in enumerate(self.parameters)
            if it.buffer
        }
        shapes |= {
            place: (self.b.symbols[it.ssa].affine,)
            for place, it in enumerate(self.parameters)
            if it.type == "index"
        }
        return {
            place: "x".join(str(it.example) for it in shape)
            for place, shape in shapes.items()
            if shape
        }

    def entry_source(self) -> str:
        """`entry(arguments, sizes)`, which calls `compiled` if the guards pass. No user's text is in it but names of attributes."""
        inputs = self.inputs
        checks = [
            f"[{', '.join(f'a{place}' for place in range(self.count))}] = arguments"
        ]
        if not all(re.fullmatch(r"a\d+", it) for it in inputs.arrays):
            key = inputs.refer(describe(tuple(inputs.arrays.values()))[0])
            checks += [
                f"key, sizes = describe(({', '.join(inputs.arrays)},))",
                f"if key != {key}: return MISS",
            ]
        checks.append(f"[{', '.join(str(it.python) for it in inputs.sizes)}] = sizes")
        checks.append(
            f"if not ({' and '.join(f'({it})' for it in self.b.guards.tests) or True}): return MISS"
        )
        call = f"compiled({', '.join(it.python for it in self.parameters)})"
        # A compiled function gives a single result bare, and several as a tuple.
        results = f"({call},)" if len(self.results.types) == 1 else call
        return "\n".join(
            [
                "def entry(arguments, sizes):",
                "    try:",
                *(f"        {line}" for line in checks),
                "    except (AttributeError, LookupError, TypeError, ValueError): return MISS",
                *(f"    {line}" for line in self.results.allocations),
                f"    r = {results}",
                f"    return {self.results.python}",
            ]
        )


def _quote(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    return (
        '"'
        + "".join(
            chr(it) if 32 <= it < 127 and it not in b'"\\' else f"\\{it:02X}"
            for it in data
        )
        + '"'
    )
