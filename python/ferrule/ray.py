"""Scoring data sets with Ray Data. It needs the extra: `pip install "ferrule[ray]"`.

scored = ferrule.ray.predict(dataset, "model.onnx", workers=4, num_cpus=2)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule._engine import Engine, build, load
from ferrule._errors import Error, quoted
from ferrule._info import ValueInfo
from ferrule._sources import Source

try:
    import ray
    import ray.data
except ImportError as error:
    raise ImportError(f'ferrule.ray needs Ray Data ({error}): pip install "ray[data]"') from error

__all__ = ["Predictor", "predict"]

_Batch = Mapping[str, NDArray[Any]]


class Predictor:
    """A class for `Dataset.map_batches`. Ray makes an instance in each worker, and passes batches.

    Its `engine` has one thread for each CPU that Ray gives the worker.
    """

    def __init__(
        self,
        model: "Engine | Source | ray.ObjectRef[bytes]",
        *,
        inputs: Mapping[str, str | Sequence[str]] | None = None,
        outputs: Mapping[str, str] | None = None,
        keep: Sequence[str] | None = None,
        device: str | None = None,
    ) -> None:
        """Loads the model.

        Args:
            model: An engine, what `ferrule.load` takes, or a reference to that in Ray's store. A
                path must be readable on every node.
            inputs: The column for an input, or a list of columns to put side by side. By default
                it is the column of the input's name.
            outputs: The column for each output that is wanted. By default all are, by their names.
            keep: The batch's columns that pass through; by default, all.
            device: As in `ferrule.load`.
        """
        source: Any = ray.get(model) if isinstance(model, ray.ObjectRef) else model
        if isinstance(source, Engine):
            source = source.to_bytes()
        self.engine = load(source, threads=_share_of_threads(), device=device)
        self._inputs, self._outputs = _match_names(self.engine, inputs, outputs)
        self._keep = [keep] if isinstance(keep, str) else keep

    def __call__(self, batch: _Batch) -> dict[str, NDArray[Any]]:
        """The kept columns and the outputs, with a row for each row of the batch."""
        kept = batch if self._keep is None else self._keep
        columns = {name: _column(batch, name, "keep") for name in kept}
        for name, column in self._outputs.items():
            if column in columns:
                raise Error(
                    f'output "{name}" would replace the column "{column}". Rename it with '
                    f'outputs={{"{name}": ...}}, or leave that column out of keep.'
                )
        results = self.engine.run(
            {value.name: _gather(batch, names, value) for value, names in self._inputs}
        )
        rows = len(next(iter(batch.values())))
        for name, column in self._outputs.items():
            columns[column] = _as_column(results[name], name, rows)
        return columns


def predict(
    dataset: "ray.data.Dataset",
    model: Engine | Source,
    *,
    inputs: Mapping[str, str | Sequence[str]] | None = None,
    outputs: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
    device: str | None = None,
    workers: int | None = None,
    batch_size: int = 1024,
    **options: Any,
) -> "ray.data.Dataset":
    """The data set with the model's outputs as more columns. It is lazy, like any Ray data set.

    The model is built here and shipped through Ray's store, so only this machine needs its file.

    Args:
        inputs, outputs, keep, device: As for `Predictor`.
        workers: The number of workers. By default Ray adds them as it needs.
        batch_size: The rows of one run.
        options: Go to `map_batches`, such as `num_cpus` and `num_gpus` for each worker.
    """
    engine = model if isinstance(model, Engine) else build(model)
    _match_names(engine, inputs, outputs)  # Fails here rather than in every worker.
    if workers is not None:
        options["compute"] = ray.data.ActorPoolStrategy(size=workers)
    return dataset.map_batches(
        Predictor,
        fn_constructor_args=(ray.put(engine.to_bytes()),),
        fn_constructor_kwargs={
            "inputs": inputs,
            "outputs": outputs,
            "keep": keep,
            "device": device,
        },
        batch_size=batch_size,
        batch_format="numpy",
        **options,
    )


def _share_of_threads() -> int:
    if not ray.is_initialized() or ray.get_runtime_context().worker.mode != ray.WORKER_MODE:
        return 0
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))


def _match_names(
    engine: Engine,
    inputs: Mapping[str, str | Sequence[str]] | None,
    outputs: Mapping[str, str] | None,
) -> tuple[list[tuple[ValueInfo, str | Sequence[str]]], dict[str, str]]:
    """The columns of each input that is fed, and the column of each output that is wanted."""
    known_inputs = {value.name: value for value in engine.inputs + engine.inputs_with_defaults}
    known_outputs = {value.name: value.name for value in engine.outputs}
    for role, given, known in (("input", inputs, known_inputs), ("output", outputs, known_outputs)):
        for name in given or ():
            if name not in known:
                raise Error(f'the model has no {role} "{name}". Its {role}s are {quoted(known)}.')
    columns = {value.name: value.name for value in engine.inputs if not value.optional}
    fed = [(known_inputs[name], names) for name, names in {**columns, **(inputs or {})}.items()]
    for value, names in fed:
        if value.kind != "tensor":
            raise Error(f'input "{value.name}" is a {value.kind}, but columns feed only tensors')
        if not names:
            raise Error(f'input "{value.name}" is given no columns. Name at least one.')
    wanted = dict(known_outputs if outputs is None else outputs)
    if len(set(wanted.values())) < len(wanted):
        raise Error(f"outputs is {wanted}, but each needs a column of its own")
    return fed, wanted


def _gather(batch: _Batch, names: str | Sequence[str], value: ValueInfo) -> NDArray[Any]:
    if not isinstance(names, str):
        return np.column_stack([_converted(batch, name, value) for name in names])
    array = _converted(batch, names, value)
    wants_matrix = value.shape is not None and len(value.shape) == 2
    return array[:, None] if array.ndim == 1 and wants_matrix else array


def _converted(batch: _Batch, name: str, value: ValueInfo) -> NDArray[Any]:
    """Casts a column to the input's type, which tables seldom have. Integers must not change."""
    column = _column(batch, name, "inputs")
    try:
        if column.dtype == object and len(column) and isinstance(column[0], np.ndarray | list):
            column = np.stack(list(column))
        if value.dtype == object:
            texts = [_as_text(item) for item in column.flat]
            return np.array(texts, object).reshape(column.shape)
        if value.dtype is None or value.dtype == column.dtype:
            return column
        with np.errstate(invalid="ignore"):
            converted = column.astype(value.dtype)
        if value.dtype.kind in "biu" and not np.array_equal(converted, column):
            raise ValueError("it holds values that the type cannot")
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(
            f'column "{name}" cannot feed input "{value.name}", which is {value.dtype}: {error}'
        ) from None
    return converted


def _as_text(item: Any) -> str | bytes:
    if isinstance(item, str | bytes):
        return item
    if isinstance(item, float | np.floating):
        if np.isnan(item):
            return ""
        # An integer column arrives as floats in any batch where one of its values is missing.
        return str(int(item) if float(item).is_integer() else item)
    return "" if item is None else str(item)


def _column(batch: _Batch, name: str, keyword: str) -> NDArray[Any]:
    if name not in batch:
        raise Error(
            f'the data has no column "{name}". Its columns are {quoted(batch)}: name those that '
            f"you mean in {keyword}."
        )
    return np.asarray(batch[name])


def _as_column(result: Any, name: str, rows: int) -> NDArray[Any]:
    has_rows = isinstance(result, list) or (isinstance(result, np.ndarray) and result.ndim > 0)
    if not has_rows or len(result) != rows:
        raise Error(
            f'output "{name}" does not have a row for each of the {rows} of the batch. List the '
            "others in outputs."
        )
    if isinstance(result, np.ndarray):
        return result
    column = np.empty(rows, object)
    for index, item in enumerate(result):
        # Arrow keeps a dict as a struct, whose fields' names are strings.
        column[index] = {str(k): v for k, v in item.items()} if isinstance(item, dict) else item
    return column
