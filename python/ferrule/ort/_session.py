"""InferenceSession."""

import operator
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

from ferrule._errors import Error, quoted
from ferrule._sources import Source, path_or_content
from ferrule.ort import _errors, _loading, _process
from ferrule.ort._binding import IOBinding
from ferrule.ort._declared import read_declared
from ferrule.ort._descriptions import ModelMetadata, NodeArg, model_metadata, node_arg, type_name
from ferrule.ort._inputs import Inputs
from ferrule.ort._options import RunOptions, SessionOptions, cancel_flag
from ferrule.ort._profile import Profile
from ferrule.ort._providers import ProviderOptions, Providers, options_by_name
from ferrule.ort._value import OrtValue, adopt, move


class InferenceSession:
    """A model that is ready to run. Many threads may run one at once."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        """Builds the model, or loads an engine file, for the first of the providers that works.

        With `enable_fallback=False`, a GPU that cannot be used is an error and not a warning.
        """
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be a ferrule.ort.SessionOptions, not {options!r}")
        if not hasattr(options.intra_op_num_threads, "__index__"):
            raise TypeError(
                f"intra_op_num_threads must be an int, not {options.intra_op_num_threads!r}"
            )
        self._model = path_or_content(path_or_bytes)
        self._version = _loading.file_version(self._model)
        self._sess_options = options
        self._fixed_sizes = dict(options._fixed_sizes)
        self._may_fall_back = bool(int(kwargs.get("enable_fallback", True)))
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._start_time_ns = self._profile.start_time_ns if self._profile else 0
        with self._timed("session_initialization"):
            self._open(providers, provider_options)
        _process.announce_session(self._model, options.log_severity_level)
        self._declared = read_declared(self._model)
        if options.optimized_model_filepath:
            file_format = options._entries.get("session.save_model_format")
            _loading.save_model(self._model, options.optimized_model_filepath, file_format)

    # Libraries read these two of ONNX Runtime's sessions, private as they are.

    @property
    def _model_path(self) -> str | None:
        return self._model if isinstance(self._model, str) else None

    @property
    def _model_bytes(self) -> bytes | None:
        return self._model if isinstance(self._model, bytes) else None

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return [node_arg(value, self._fixed_sizes) for value in self._engine.inputs]

    def get_outputs(self) -> list[NodeArg]:
        shapes = self._declared.output_shapes if self._declared else {}
        return [
            node_arg(value, self._fixed_sizes, shapes.get(value.name, ()))
            for value in self._engine.outputs
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        if self._declared and not self._declared.has_overrides:
            return []
        return [node_arg(value, self._fixed_sizes) for value in self._engine.inputs_with_defaults]

    def get_modelmeta(self) -> ModelMetadata:
        return model_metadata(self._engine.metadata, self._declared)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The providers in use, which may be fewer than were asked for."""
        return list(self._choice.options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._choice.options.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Builds the model again. If that fails, the session stays as it was."""
        if _loading.file_version(self._model) != self._version:
            raise _errors.Fail(
                f"{self._model_path} has changed since the session read it. Make a new session."
            )
        self._open(providers, provider_options)

    def disable_fallback(self) -> None:
        """Makes `set_providers` fail where the GPU cannot be used. Runs never fall back."""
        self._may_fall_back = False

    def enable_fallback(self) -> None:
        self._may_fall_back = True

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them if none is named, in the host's memory."""
        names = self._checked(output_names)
        are_ready = self._inputs.are_ready(input_feed)
        results = self._run(input_feed, are_ready, run_options, names if output_names else None)
        if are_ready:
            return [results[name] for name in names]
        return [move(adopt(results[name]), None) for name in names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with OrtValues in and out."""
        names = self._checked(output_names)
        outputs = self.run(names, input_dict_ort_values, run_options)
        return [
            OrtValue(output, self._output_types[name])
            for name, output in zip(names, outputs, strict=True)
        ]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(outputs, user_data, error)`.

        After a failure there are no outputs, and `error` is not empty.
        """
        names, feed = list(output_names or ()), dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, message = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                sys.excepthook(*sys.exc_info())  # Nobody waits for this thread.

        _background(os.getpid()).submit(run_and_report)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs on the bound inputs, and leaves the bound outputs in the binding."""
        with self._timed("model_run"):
            iobinding._run(self, cancel_flag(run_options))

    def end_profiling(self) -> str:
        """Writes the profile and returns its path, which is empty if profiling is off."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._start_time_ns

    def _open(self, providers: Providers | None, provider_options: ProviderOptions | None) -> None:
        options = self._sess_options
        engine, choice = _loading.open_engine(
            _loading.with_initializers(self._model, options._initializers),
            options_by_name(providers or options._providers, provider_options),
            threads=max(operator.index(options.intra_op_num_threads), 0),
            may_fall_back=self._may_fall_back
            and options._entries.get("session.disable_cpu_ep_fallback") != "1",
            shows_notices=_process.shows_notices(options.log_severity_level),
        )
        self._inputs = Inputs(engine, self._fixed_sizes)
        self._engine, self._choice = engine, choice
        self._output_names = [value.name for value in engine.outputs]
        self._output_types = {
            value.name: type_name(replace(value, optional=False)) for value in engine.outputs
        }

    def _checked(self, output_names: Sequence[str] | None) -> Sequence[str]:
        if not output_names:
            return self._output_names
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list, such as [{output_names!r}]")
        for name in output_names:
            if name not in self._output_types:
                known = quoted(self._output_types)
                raise _errors.InvalidArgument(
                    f'the model has no output named "{name}". Its outputs are {known}.'
                )
        return output_names

    def _run(
        self,
        feed: Mapping[str, Any],
        are_ready: bool,
        options: RunOptions | None,
        names: Sequence[str] | None,
    ) -> dict[str, Any]:
        try:
            inputs: Any = feed if are_ready else self._inputs.convert(feed)
            if self._profile is None:  # Even an empty `with` shows in the time of a small model.
                return self._engine._native.run(inputs, cancel_flag(options), names)
            with self._timed("model_run"):
                return self._engine._native.run(inputs, cancel_flag(options), names)
        except Error as error:
            raise self._inputs.explain(error, feed) from None

    def _timed(self, name: str) -> AbstractContextManager[None]:
        profile = self._profile
        return profile.event(name) if profile else nullcontext()


@cache
def _background(process: int) -> ThreadPoolExecutor:
    """One for each process, since the child of a fork has none of its parent's threads."""
    return ThreadPoolExecutor(thread_name_prefix="ferrule-run")
