"""Seeded random functions of slices, expressions, loops and branches.

Most are valid for most sizes. The rest must raise what NumPy raises.
"""

import random

import numpy as np

DTYPES = ["f8", "f8", "f8", "f4", "i8", "i4", "i1", "u1", "u4"]
PARAMETERS = "a, b, u, v, picks, k, s"


class Program:
    """`a` and `b` are n by n, `u` and `v` have n elements, `k` is an int and `s` a float."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        # Floats hold small whole numbers, so that no order of a sum changes a comparison.
        self.dtypes = [self.random.choice(DTYPES) for _ in range(2)]
        self.counters = []
        self.lines = [
            f"def f({PARAMETERS}):",
            "    n = len(u)",
            "    x = u + v",
            "    y = v + u",
        ]
        self.block(1, self.random.randint(2, 4))
        self.lines.append(f"    return x, y, {self.expression(self.shape(), 2)}")
        self.source = "\n".join(self.lines) + "\n"

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def subscript(self):
        common = [*self.counters * 3, "0", "-1", "1", "n - 1", "n // 2", "picks[0]"]
        near = [f"{it} - 1" for it in self.counters] + [
            f"-{it}" for it in self.counters
        ]
        return self.pick(*common, *common, *near, "k", "(k + 1) % n")

    def bound(self):
        near = [f"{it} + {self.random.randint(-2, 2)}" for it in self.counters]
        return self.pick(
            "", "", "k", "-k", "n", "picks[-1]", *near, str(self.random.randint(-5, 5))
        )

    def axis(self):
        """Slices that have one length."""
        step = self.pick("", "", "", ":2", ":-1", ":-2", ":3", ":k or 1")
        arbitrary = f"{self.bound()}:{self.bound()}{step}"
        options = [
            [":", "::-1"],
            ["1:", ":-1", "-2::-1"],
            ["2:", "1:-1", ":-2"],
            ["::2", "::-2"],
        ]
        options += [[f":{it}", f"n - {it}:", f"1:{it} + 1"] for it in self.counters]
        return self.pick(*options, [arbitrary], [arbitrary])

    def shape(self):
        return [self.axis() for _ in range(self.pick(0, 1, 1, 1, 2, 2))]

    def view(self, shape):
        parts = [self.pick(*axis) for axis in shape] or [self.subscript()]
        matrix = self.pick("a", "b", "a.T", "b[::-1]")
        if len(parts) == 1 and self.random.random() < 0.6:
            return f"{self.pick('u', 'v', 'x', 'y')}[{parts[0]}]"
        if len(parts) == 1:
            parts.insert(self.pick(0, 1), self.subscript())
        return f"{matrix}[{', '.join(parts)}]"

    def expression(self, shape, depth):
        def operand():
            return self.expression(shape, depth - 1)

        def other():
            return self.pick(
                operand,
                operand,
                lambda: self.expression(shape[1:], depth - 1),
                lambda: self.pick("2", "3", "s", "abs(k)"),
                lambda: f"{self.view(shape[:1])}[:, None]" if len(shape) == 2 else "1",
            )

        def reduction():
            if len(shape) == 2:
                inner = self.axis()
                return (
                    f"({self.view([shape[0], inner])} @ {self.view([inner, shape[1]])})"
                )
            inner = self.expression([*shape, self.axis()], depth - 1)
            return f"{inner}.{self.pick('sum', 'sum', 'max', 'argmin')}(axis=-1)"

        if depth == 0:
            return self.view(shape)
        return self.pick(
            lambda: self.view(shape),
            lambda: f"({operand()} {self.pick('+', '-', '*', '//', '%')} {other()})",
            lambda: f"({other()} {self.pick('+', '-')} {operand()})",
            lambda: f"np.{self.pick('minimum', 'maximum')}({operand()}, {other()})",
            lambda: f"np.{self.pick('abs', 'negative', 'sign')}({operand()})",
            lambda: (
                f"np.where({operand()} < {other()}, {operand()}, {other()})"
                if shape
                else operand()
            ),
            lambda: f"{self.expression(shape[::-1], depth - 1)}.T",
            lambda: (
                f"{self.pick('u', 'x')}[picks[{self.pick(*shape[0])}]]"
                if len(shape) == 1
                else operand()
            ),
            reduction,
        )

    def condition(self):
        return self.pick(
            lambda: (
                f"{self.subscript()} {self.pick('<', '>=', '!=', '==')} {self.subscript()}"
            ),
            lambda: f"{self.view([])} > {self.view([])}",
            lambda: (
                f"{self.condition()} {self.pick('and', 'or', 'and not')} {self.condition()}"
            ),
        )

    def block(self, depth, count):
        for _ in range(count):
            self.statement(depth)

    def statement(self, depth):
        def write(text):
            self.lines.append("    " * depth + text)

        kind, shape = self.random.random(), self.shape()
        if kind < 0.25 and depth < 3:
            counter = "ij"[len(self.counters)]
            bounds = self.pick(
                "n", "n", "1, n", "n - 1, -1, -1", "0, n, 2", "k", *self.counters
            )
            write(f"for {counter} in range({bounds}):")
            self.counters.append(counter)
            self.block(depth + 1, self.pick(1, 2, 2))
            self.counters.pop()
        elif kind < 0.37 and depth < 4:
            write(f"if {self.condition()}:")
            self.block(depth + 1, 1)
            if self.counters and self.random.random() < 0.4:
                write(f"    {self.pick('break', 'continue')}")
            elif self.random.random() < 0.4:
                write("else:")
                self.block(depth + 1, 1)
        elif kind < 0.5:
            write(
                self.pick(
                    "x, y = y, x",
                    "x = y",
                    "x = (x + y) % 5",
                    "y = x.copy()",
                    "y = x[::-1]",
                )
            )
        elif kind < 0.57:
            target = self.pick("a", "u", "x")
            write(
                self.pick(
                    f"{target}[{target} > 2] {self.pick('=', '+=')} 1",
                    "u[picks] = x % 9",
                )
            )
        elif kind < 0.65:
            target = self.view(shape)
            write(f"{target} {self.pick('+=', '-=')} {self.view(shape)} > 1")
        else:
            write(f"{self.view(shape)} = {self.expression(shape, 2)} % 9")

    def arguments(self, n):
        values = np.random.default_rng(self.random.getrandbits(32))

        def array(shape, dtype):
            whole = values.integers(0, 7, [2 * it for it in shape]).astype(dtype)
            part = whole[(slice(None, None, -2),) * len(shape)]
            return self.pick(part, np.asfortranarray(part), *[part.copy()] * 6)

        a, b = (array((n, n), dtype) for dtype in self.dtypes)
        u, v = (array((n,), dtype) for dtype in self.dtypes)
        if self.random.random() < 0.2:
            b, v = a.T, u[::-1]
        return (
            a,
            b,
            u,
            v,
            values.integers(-n, max(n, 1), n),
            self.random.randint(-3, n),
            2.0,
        )
