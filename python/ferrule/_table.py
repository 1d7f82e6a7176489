"""Scoring CSV files."""

from collections.abc import Callable, Mapping, Sequence
from threading import Event
from typing import Any

from ferrule import _core
from ferrule._engine import Engine, native_engine
from ferrule._errors import Error, notices
from ferrule._sources import PathLike, path_text


def score_table(
    engine: Engine,
    path: PathLike,
    output: PathLike | None = None,
    *,
    columns: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    skip_lines: int = 0,
    encoding: str | None = None,
    input: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    on_notice: Callable[[str], object] | None = None,
    cancel: Event | None = None,
) -> str | None:
    """Runs the model on each row of a CSV file, and returns the predictions as CSV.

    The options have the names of the flags of `ferrule run`, and errors name those flags.

    Args:
        engine: The model.
        path: The table, which is read a batch at a time.
        output: A file to write the predictions to, whole or not at all, instead of returning them.
        columns: The columns to feed, in the model's order. A str is one name.
        keep: The columns to copy to the front of the predictions. A str is one name.
        header: Whether the table has a header; None detects it.
        decimal: "." or ","; None detects it.
        separator: One character; None detects it.
        skip_lines: The number of lines to ignore at the top of the file.
        encoding: A name that iconv knows. The default is UTF-8.
        input: The one input that the table feeds. By default it feeds all that `inputs` lacks.
        inputs: Inputs that are the same for every row.
        on_notice: Takes each notice, which is otherwise a `ferrule.Notice` warning.
        cancel: As for `Engine.run`. Ctrl-C also ends the call.
    """
    if not isinstance(header, bool | None):
        raise TypeError(f"header is {header!r}, but must be True, False or None")
    for name, value in (("decimal", decimal), ("separator", separator)):
        if value is not None and len(value) != 1:
            raise Error(f"{name} is {value!r}, but must be one character")
    with notices(on_notice) as notice:
        return _core.score_table(
            native_engine(engine),
            path_text(path),
            None if output is None else path_text(output),
            columns=[columns] if isinstance(columns, str) else list(columns),
            keep=[keep] if isinstance(keep, str) else list(keep),
            header=header,
            decimal=decimal or "",
            separator=separator or "",
            skip_lines=skip_lines,
            encoding=encoding or "",
            input=input or "",
            inputs=dict(inputs or {}),
            notice=notice,
            cancel=cancel,
        )
