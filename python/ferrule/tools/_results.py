"""What the tools return. The extension module fills in the fields by position."""

from dataclasses import dataclass, field

from ferrule._info import Measurement, Metadata, Report, ValueInfo

_Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Step:
    """One kernel call of a run, which may do the work of several fused nodes."""

    name: str
    op_type: str
    kernel: str
    """The fast kernel's name, "reference", "view", or "dynamic" for a data-dependent shape."""
    device: str | None
    """None for a "dynamic" step, which is placed when it runs."""
    inputs: tuple[str, ...]
    """Types and shapes, such as "float32[1x3]"."""
    outputs: tuple[str, ...]
    flops: float
    milliseconds: float
    """The median time; 0 unless the step was timed. It leaves out the steps inside."""
    depth: int = 0
    """The steps inside an If, Loop or Scan follow it, one deeper, with all iterations summed."""


@dataclass(frozen=True)
class Benchmark:
    """Times are in milliseconds."""

    shapes: _Shapes
    target: str
    first_run: float
    latencies: tuple[float, ...] = field(repr=False)
    """Of each timed run, sorted."""
    workspace_bytes: int
    peak_resident_bytes: int
    """Of the whole process."""
    steps: tuple[Step, ...] = field(repr=False)
    """Empty without a profile."""
    peak_flops: float | None
    """The CPU's peak FLOP/s; None for a GPU, and without a profile."""


@dataclass(frozen=True)
class Inspection:
    """A model or an engine file, described."""

    metadata: Metadata
    inputs: tuple[ValueInfo, ...]
    inputs_with_defaults: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    layers: int
    """The model's nodes, those of subgraphs included."""
    weight_bytes: int
    shapes: _Shapes
    """The input shapes that `flops` and `steps` are for."""
    flops: float | None
    flops_are_partial: bool
    """Whether some work depends on data, and is not counted."""
    obstacle: str | None
    """Why `flops` is None."""
    operators: dict[str, int]
    """The number of nodes of each operator; empty for an engine file."""
    unsupported_operators: dict[str, int]
    report: Report | None
    """None for a model, which also has no `steps`."""
    steps: tuple[Step, ...] = field(repr=False)


@dataclass(frozen=True)
class ComparedNode:
    name: str
    op_type: str


@dataclass(frozen=True)
class ComparedTensor:
    name: str
    type: str
    producer: ComparedNode | None
    is_output: bool
    absolute_error: float
    relative_error: float
    """As a fraction of the largest expected magnitude."""
    reason: str | None
    """What differs, if it is not a number: shapes, texts or NaNs. The errors are then infinite."""
    diverges: bool


@dataclass(frozen=True)
class Comparison:
    """Two runs, tensor by tensor."""

    tensors: tuple[ComparedTensor, ...] = field(repr=False)
    """In the order of the nodes."""
    unmatched_outputs: tuple[str, ...]
    """The outputs that only one side has."""
    first: ComparedTensor | None
    """The first tensor that diverges; None if all agree."""
    suspects: tuple[ComparedNode, ...]
    """The second model's nodes between that tensor and the nearest tensors that agree."""
    clues: tuple[str, ...]
    """How the two models differ in those nodes."""


@dataclass(frozen=True)
class Rewritten:
    """An ONNX file that was written. `print` shows it as the command does."""

    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    nodes_before: int
    nodes_after: int
    bytes_before: int
    bytes_after: int
    checked_shapes: tuple[_Shapes, ...]
    """From `simplify` and `pad`: the shapes of each sample on which both models were run."""
    error: float | None
    """The largest relative error on those; None if there was no check."""
    tokens: dict[int, int]
    """From `pad`: the new number of tokens for each old one that was not a multiple."""
    measurement: Measurement | None
    """From `export_qdq`, as are `wide_layers`: see `ferrule.Report`."""
    wide_layers: dict[str, str]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text
