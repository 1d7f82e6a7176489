from collections.abc import Callable, Sequence
from typing import Any

from ferrule._info import Metadata, Report, ValueInfo

class Engine:
    def run(self, feeds: dict[str, Any], /) -> dict[str, Any]: ...
    def inputs(self) -> tuple[ValueInfo, ...]: ...
    def inputs_with_defaults(self) -> tuple[ValueInfo, ...]: ...
    def outputs(self) -> tuple[ValueInfo, ...]: ...
    def metadata(self) -> Metadata: ...
    def threads(self) -> int: ...
    def report(self) -> Report: ...
    def save(self, path: str, /) -> None: ...
    def to_bytes(self) -> bytes: ...
    def release_memory(self) -> None: ...

def build(
    source: str | bytes,
    threads: int,
    precision: str,
    device: str,
    shapes: dict[str, Sequence[int]],
    min_shapes: dict[str, Sequence[int]],
    opt_shapes: dict[str, Sequence[int]],
    max_shapes: dict[str, Sequence[int]],
    max_batch: int | None,
    workspace: int | None,
    tune: float,
    notice: Callable[[str], object],
    progress: Callable[[str, int, int], object] | None,
) -> Engine: ...
def load(
    source: str | bytes,
    threads: int,
    device: str,
    notice: Callable[[str], object],
    progress: Callable[[str, int, int], object] | None,
) -> Engine: ...
def register_operator(
    domain: str,
    name: str,
    shape_rule: Callable[[list[Any], dict[str, Any]], list[Any]],
    kernel: Callable[[list[Any], dict[str, Any]], list[Any]],
    /,
) -> None: ...
def version() -> str: ...
