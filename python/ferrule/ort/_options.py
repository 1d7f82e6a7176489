"""The options of sessions and of runs. Most tune what Ferrule does not have, and are only kept."""

import operator
import threading
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NoReturn

from ferrule.ort import _errors
from ferrule.ort._value import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class SessionOptions:
    """How a session is made."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.log_severity_level = -1
        self.optimized_model_filepath = ""
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"
        self._entries: dict[str, str] = {}
        self._fixed_sizes: dict[str, int] = {}
        self._initializers: dict[str, OrtValue] = {}
        self._providers: list[tuple[str, Mapping[str, Any]]] = []

        # These have no effect.
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_mem_reuse = True
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.inter_op_num_threads = 0
        self.log_verbosity_level = 0
        self.logid = ""
        self.use_deterministic_compute = False
        self.use_per_session_threads = True

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        _add_entry(self._entries, key, value)

    def get_session_config_entry(self, key: str, /) -> str:
        return _get_entry(self._entries, key)

    def add_provider(self, name: str, options: Mapping[str, Any], /) -> None:
        """For sessions that are given no providers themselves."""
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Sessions list this size in place of the name, and refuse inputs of any other."""
        self._fixed_sizes[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Has no effect: such sizes stay free."""

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces an initializer of the outermost graph, with a copy."""
        if not isinstance(value, OrtValue):
            raise TypeError(f'initializer "{name}" must be an OrtValue, not {type(value).__name__}')
        self._initializers[name] = value

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> NoReturn:
        raise _errors.NotImplemented(
            "Ferrule reads external data only from files. Save the weights beside the model, and "
            "give the model by its path."
        )

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        raise _errors.NotImplemented(
            f"Ferrule cannot load {path}, a library of operators for ONNX Runtime. Define them "
            "with ferrule.register_operator."
        )


class RunOptions:
    """How runs go. Any number of them may share one."""

    def __init__(self) -> None:
        self._cancel = threading.Event()
        self._entries: dict[str, str] = {}

        # These have no effect.
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options fail, and those under way end."""
        return self._cancel.is_set()

    @terminate.setter
    def terminate(self, is_set: bool) -> None:
        if is_set:
            self._cancel.set()
        else:
            self._cancel.clear()

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        _add_entry(self._entries, key, value)

    def get_run_config_entry(self, key: str, /) -> str:
        return _get_entry(self._entries, key)


def cancel_flag(options: RunOptions | None) -> threading.Event | None:
    if options is None:
        return None
    if not isinstance(options, RunOptions):
        raise TypeError(f"run_options must be a ferrule.ort.RunOptions or None, not {options!r}")
    return options._cancel


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise TypeError(f"an entry's key and value must be str, but are {key!r} and {value!r}")
    entries[key] = value


def _get_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f'the options have no entry "{key}". Add it first.')
    return entries[key]
