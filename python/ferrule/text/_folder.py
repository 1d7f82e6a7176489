"""The files of a model's folder, as onnxruntime-genai's builder or optimum writes them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule._errors import Error

# The names that configurations have for the most positions of the decoder.
_LENGTH_KEYS = ("max_target_positions", "max_position_embeddings", "n_positions", "max_seq_len")
_DECODERS = ("decoder_model_merged", "decoder_with_past_model", "model", "decoder_model")
_REMEDY = "Copy the whole folder, or export the model again"


@dataclass(frozen=True)
class Folder:
    decoder: Path
    encoder: Path | None
    first_decoder: Path | None
    context_length: int | None
    settings: dict[str, Any]
    """Special tokens, by the keys of transformers' generation_config.json."""


def read_text(path: Path) -> str:
    try:
        return existing(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Error(f"{path} cannot be read: {error}. {_REMEDY}", "file") from None


def read_json(path: Path) -> dict[str, Any]:
    """Nothing for a file that is not there."""
    if not path.exists():
        return {}
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not valid JSON: {error}. {_REMEDY}", "file") from None
    if not isinstance(content, dict):
        raise Error(f"{path} does not hold a JSON object. {_REMEDY}", "file")
    return content


def existing(path: Path) -> Path:
    if not path.is_file():
        raise Error(f"{path.parent} lacks the file {path.name}. {_REMEDY}", "file")
    return path


def read_folder(folder: Path, variant: str | None) -> Folder:
    if not folder.is_dir():
        raise Error(f"{folder} is not a folder. Give the one that has tokenizer.json", "file")
    is_from_builder = (folder / "genai_config.json").exists()
    if is_from_builder and variant is None:
        return _from_builder(folder / "genai_config.json")
    if not (folder / "config.json").exists():
        if is_from_builder:
            raise Error(f"{folder} has one model, which genai_config.json names. Leave variant out")
        raise Error(f"{folder} lacks the file genai_config.json or config.json. {_REMEDY}", "file")
    return _from_optimum(folder, variant)


def _from_builder(path: Path) -> Folder:
    try:
        model = read_json(path)["model"]
        decoder = existing(path.parent / model["decoder"]["filename"])
        encoder = model.get("encoder", {}).get("filename")
        providers = model["decoder"].get("session_options", {}).get("provider_options", [])
        is_for_cuda = any("cuda" in provider for provider in providers)
        encoder_path = existing(path.parent / encoder) if encoder else None
    except (KeyError, TypeError, AttributeError):
        raise Error(f"{path} does not name model.decoder.filename. {_REMEDY}", "file") from None
    # QMoE knows CUDA's layout by its shape, which does not show in square weights.
    if is_for_cuda and _has_quantized_experts(decoder):
        raise Error(
            f"{decoder} has experts that are packed for CUDA. Build it with -e cpu", "unsupported"
        )
    settings = read_json(path.parent / "generation_config.json") | model
    return Folder(decoder, encoder_path, None, _length(model, ("context_length",), path), settings)


def _has_quantized_experts(decoder: Path) -> bool:
    from ferrule.tools import inspect

    return "com.microsoft::QMoE" in inspect(decoder).operators


def _from_optimum(folder: Path, variant: str | None) -> Folder:
    config = read_json(folder / "config.json")
    models = (
        folder if any(folder.glob("*.onnx")) or not (folder / "onnx").is_dir() else folder / "onnx"
    )

    def file(stem: str) -> Path:
        return models / (f"{stem}_{variant}.onnx" if variant else f"{stem}.onnx")

    stem = next((stem for stem in _DECODERS if file(stem).is_file()), None)
    if stem is None:
        others = ", ".join(sorted(path.name for path in models.glob("*.onnx")))
        remedy = f"It has {others}: choose one by its variant, such as q4" if others else _REMEDY
        wanted = f"{file('model').name} or {file('decoder_model_merged').name}"
        raise Error(f"{models} lacks the file {wanted}. {remedy}", "file")
    return Folder(
        decoder=file(stem),
        encoder=existing(file("encoder_model")) if config.get("is_encoder_decoder") else None,
        first_decoder=existing(file("decoder_model")) if "with_past" in stem else None,
        context_length=_length(config, _LENGTH_KEYS, folder / "config.json"),
        settings=config | read_json(folder / "generation_config.json"),
    )


def _length(config: dict[str, Any], keys: tuple[str, ...], path: Path) -> int | None:
    key = next((key for key in keys if config.get(key) is not None), None)
    if key is None:
        return None
    if not isinstance(config[key], int) or not 0 < config[key] < 2**63:
        raise Error(f"{path} gives {key} as {config[key]!r}, not a positive number", "file")
    return int(config[key])


def token_ids(settings: dict[str, Any], key: str) -> list[int]:
    """A setting that may be one id, a list of them, or missing."""
    given = settings.get(key)
    ids = given if isinstance(given, list) else [] if given is None else [given]
    if not all(isinstance(each, int) and abs(each) < 2**63 for each in ids):
        raise Error(f"the model's configuration gives {key} as {given!r}, not token ids", "file")
    return ids
