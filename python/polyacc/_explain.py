"""`polyacc explain`, as an object."""

import functools
import html
import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from polyacc import _command, _options


class Remark(NamedTuple):
    """Why a loop stays sequential or on the host, and what would change that."""

    file: str
    line: int
    reason: str
    advice: str


class Explanation:
    """What the compiler does with a source. It prints as text, and a notebook shows its page."""

    def __init__(self, render: Callable[[str], str]) -> None:
        # Each format runs the compiler, so the others wait until they are asked for.
        self._render = functools.cache(render)
        self._text = render("text").rstrip()

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        """What `polyacc explain --format json` prints."""
        data: dict[str, Any] = json.loads(self._render("json"))
        return data

    @property
    def remarks(self) -> list[Remark]:
        remarks = self.data["remarks"]
        return [
            Remark(*(remark[field] for field in Remark._fields)) for remark in remarks
        ]

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles from the notebook, and runs no script.
        page = html.escape(self._render("html"))
        style = "width: 100%; height: 48em; border: 0; resize: vertical"
        return f'<iframe sandbox title="polyacc explain" style="{style}" srcdoc="{page}"></iframe>'


def explain(
    text: str | bytes,
    options: Mapping[str, object],
    entry: str,
    arguments: Mapping[int, str],
    sources: Mapping[str, str],
    name: str = "<string>",
) -> Explanation:
    """Explains the MLIR `text`, which remarks call `name`.

    `arguments` are those of `entry` by position, as `--arg` takes them. `sources` has the
    text of each file that the MLIR's locations name.
    """
    source = text.encode() if isinstance(text, str) else text
    command = ["explain", "-", f"--stdin-name={name}", *_options.flags(options)]
    if arguments:
        command.append(f"--entry={entry}")
        command += [
            f"--arg={position}={value}" for position, value in arguments.items()
        ]

    def render(form: str) -> str:
        with tempfile.TemporaryDirectory(prefix="polyacc-") as folder:
            files = []
            for number, (file, contents) in enumerate(sources.items()):
                path = Path(folder, str(number))
                path.write_text(contents, "utf-8", "replace")
                files.append(f"--source={file}={path}")
            return _command.run([*command, *files, f"--format={form}"], source)[0]

    return Explanation(render)
