"""Execution providers, as Ferrule's devices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule.ort import _errors, _gpu

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions = Sequence[Mapping[str, Any]] | Mapping[str, Any]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """CUDA is among them only if a GPU works."""
    return [CUDA, CPU] if _gpu.is_usable() else [CPU]


def get_device() -> str:
    return "GPU" if _gpu.is_usable() else "CPU"


@dataclass(frozen=True)
class Choice:
    """The result of resolving a list of providers."""

    device: str
    precision: str | None
    options: dict[str, dict[str, str]]
    """Of each provider in use, in order."""


ON_THE_CPU = Choice("cpu", "fp32", {CPU: {}})


def options_by_name(
    providers: Providers | None, provider_options: ProviderOptions | None
) -> dict[str, dict[str, str]]:
    entries: list[Any] = [providers] if isinstance(providers, str) else list(providers or ())
    if provider_options and isinstance(provider_options, Mapping):
        provider_options = [provider_options]
    if provider_options and entries:
        if len(provider_options) != len(entries):
            raise ValueError(
                f"there are {len(entries)} providers but {len(provider_options)} provider_options. "
                "Give each provider a dict, which may be empty."
            )
        entries = list(zip(entries, provider_options, strict=True))
    found: dict[str, dict[str, str]] = {}
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(name), Mapping() as options):
                found.setdefault(name, {str(key): str(value) for key, value in options.items()})
            case _:
                raise ValueError(
                    f"a provider is its name, or its name and a dict of options, not {entry!r}"
                )
    return found


def choose(asked: Mapping[str, Mapping[str, str]]) -> Choice:
    """Picks the first provider that Ferrule has. The CPU comes last, even if not asked for."""
    if next((name for name in asked if name in (CPU, CUDA)), CPU) == CPU:
        return ON_THE_CPU
    options = {"device_id": "0", "use_tf32": "1", **asked[CUDA]}
    if not options["device_id"].isdecimal():
        raise _errors.InvalidArgument(
            f"device_id is {options['device_id']!r}, but must be the number of a GPU"
        )
    if options.get("user_compute_stream", "0") != "0":
        raise _errors.NotImplemented(
            "sessions keep order only with CUDA's default stream. Leave user_compute_stream out, "
            "and synchronise your stream before a run."
        )
    if options["use_tf32"].lower() not in ("0", "1", "false", "true"):
        raise _errors.InvalidArgument(f"use_tf32 is {options['use_tf32']!r}, but must be 0 or 1")
    # Either way, a float16 model runs in float16.
    precision = "model-or-tf32" if options["use_tf32"].lower() in ("1", "true") else None
    return Choice(f"cuda:{options['device_id']}", precision, {CUDA: options, CPU: {}})
