"""IOBinding: runs on memory that the caller chooses."""

import copy
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ferrule import _core
from ferrule._errors import Error, quoted
from ferrule.ort import _errors, _gpu
from ferrule.ort._gpu import GpuArray, Tensor
from ferrule.ort._value import ElementType, OrtValue, adopt, at_address, gpu_id_of, move

if TYPE_CHECKING:
    from ferrule._core import _Memory
    from ferrule.ort._session import InferenceSession


@dataclass
class _Output:
    value: OrtValue
    has_buffer: bool
    """Whether runs write into the value. Otherwise each makes a new one, on `gpu_id`."""
    gpu_id: int | None = None


class _Extent(NamedTuple):
    """A dense tensor's addresses. A decoder has dozens, so each is worked out only once."""

    start: int
    end: int
    memory: "_Memory"

    @staticmethod
    def of(tensor: Tensor) -> "_Extent":
        memory = _gpu.memory_of(tensor)
        return _Extent(memory[0], memory[0] + tensor.nbytes, memory)

    def overlapped(self, others: Iterable["_Extent"]) -> list["_Extent"]:
        start, end = self.start, self.end
        return [each for each in others if each.start < end and start < each.end]


class IOBinding:
    """A session's inputs and outputs, which stay bound from run to run.

    Each run reads the inputs' memory anew, but a CUDA session copies an input on the host when it
    is bound. Memory that is bound by address must stay alive.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._engine = session._engine
        self._context = _core.Context(self._engine._native)
        self._lock = threading.Lock()
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, _Output] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        if name not in self._session._inputs.by_name:
            known = quoted(self._session._inputs.by_name)
            raise RuntimeError(f'the model has no input named "{name}". Its inputs are {known}.')
        # With CUDA, ONNX Runtime uploads an input as it is bound, so programs reuse its memory.
        is_copied = self._engine.device != "cpu" and isinstance(arr_on_cpu, np.ndarray)
        self._inputs[name] = arr_on_cpu.copy() if is_copied else arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        tensor = at_address(buffer_ptr, element_type, shape, gpu_id_of(device_type, device_id))
        self.bind_ortvalue_input(name, OrtValue(tensor))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, _checked(ortvalue)._content)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without an address, each run allocates the output on that device."""
        gpu_id = gpu_id_of(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = _Output(OrtValue(None), has_buffer=False, gpu_id=gpu_id)
        elif element_type is None or shape is None:
            raise ValueError(f'output "{name}" has an address, so give its element_type and shape')
        else:
            tensor = at_address(buffer_ptr, element_type, shape, gpu_id)
            self.bind_ortvalue_output(name, OrtValue(tensor))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        tensor = _checked(ortvalue)._tensor()
        if isinstance(tensor, np.ndarray) and not tensor.flags.writeable:
            raise RuntimeError(f'the array for output "{name}" is read-only. Bind a copy of it.')
        self._outputs[name] = _Output(ortvalue, has_buffer=True)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return [output.value for output in self._outputs.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            np.array(value.numpy()) if value.is_tensor() else copy.deepcopy(value._content)
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for: a run follows what is queued on CUDA's default stream."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: the outputs are complete when a run returns."""

    def _run(self, session: "InferenceSession", cancel: threading.Event | None) -> None:
        if session._engine is not self._engine:
            raise ValueError(
                "the binding is from another session, or from before set_providers. Make a new one."
            )
        try:
            if not self._outputs:
                raise Error("no output is bound. Call bind_output for each that you need.")
            session._checked(list(self._outputs))
            inputs = session._inputs.convert(self._inputs)
            buffers = self._direct(inputs)
            with self._lock:
                results = self._context.run(inputs, buffers, cancel, list(self._outputs))
            for name in self._outputs.keys() - buffers.keys():
                self._deliver(name, adopt(results[name]))
        # ONNX Runtime raises this for any failure of a bound run.
        except Error as error:
            raise RuntimeError(str(_errors.translate(error))) from None
        except _errors.InvalidArgument as error:
            raise RuntimeError(str(error)) from None

    def _direct(self, inputs: dict[str, Any]) -> dict[str, "_Memory"]:
        """The buffers that the engine can write itself.

        One that overlaps only part of an input, or is an input on a GPU, gets a copy.
        """
        # The engine reads any other array from a copy.
        read = [
            _Extent.of(value)
            for value in inputs.values()
            if isinstance(value, GpuArray)
            or (isinstance(value, np.ndarray) and value.flags.c_contiguous)
        ]
        direct: dict[str, _Extent] = {}
        for name, output in self._outputs.items():
            if not output.has_buffer or (tensor := output.value._tensor()).dtype == object:
                continue
            own = _Extent.of(tensor)
            may_share = isinstance(tensor, np.ndarray)
            if not own.overlapped(direct.values()) and all(
                may_share and each == own for each in own.overlapped(read)
            ):
                direct[name] = own
        return {name: extent.memory for name, extent in direct.items()}

    def _deliver(self, name: str, result: Any) -> None:
        output = self._outputs[name]
        made = OrtValue(result, self._session._output_types[name])
        if not output.has_buffer:
            output.value = OrtValue(move(result, output.gpu_id), made._type_name)
            return
        found, wanted = (
            f"{value.data_type()} {value.shape() if value.is_tensor() else ''}"
            for value in (made, output.value)
        )
        if found != wanted:
            raise Error(f'output "{name}" is {found}, but its buffer is {wanted}. Bind another.')
        output.value.update_inplace(made)


def _checked(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise TypeError(
            f"an OrtValue is needed, not {type(value).__name__}. Use OrtValue.ortvalue_from_numpy."
        )
    return value
