"""Makes the models that the programs open, with each package's own exporter and on ONNX Runtime.

usage: export_models.py FOLDER PYTHON
PYTHON runs onnxruntime-genai's builder, which needs a newer transformers than optimum allows.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import onnx
import torch
from huggingface_hub import hf_hub_download, snapshot_download
from optimum.exporters.onnx import main_export
from sentence_transformers import CrossEncoder, SentenceTransformer
from ultralytics import ASSETS, YOLO
from ultralytics.data.loaders import LoadImagesAndVideos


def by_optimum(name, task):
    return lambda folder: main_export(name, folder, task=task, do_validation=False)


def by_sentence_transformers(kind, name):
    return lambda folder: kind(name, backend="onnx", model_kwargs={"export": True}).save_pretrained(
        str(folder)
    )


def by_genai(precision):
    def build(folder):
        source = snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            allow_patterns=["*.json", "*.txt", "model.safetensors"],
        )
        with tempfile.TemporaryDirectory() as cache:
            builder = [sys.argv[2], "-m", "onnxruntime_genai.models.builder", "-c", cache]
            options = ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
            subprocess.run([*builder, "-i", source, "-o", folder, *options], check=True)

    return build


def piper(folder):
    """sherpa-onnx reads a voice's settings from the model's metadata."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path, settings = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    voice = json.loads(Path(settings).read_text())
    model = onnx.load(path)
    onnx.helper.set_model_props(
        model,
        {
            "model_type": "vits",
            "comment": "piper",
            "language": "English",
            "voice": voice["espeak"]["voice"],
            "has_espeak": "1",
            "n_speakers": "1",
            "sample_rate": str(voice["audio"]["sample_rate"]),
        },
    )
    onnx.save(model, folder / "model.onnx")
    lines = [f"{symbol} {ids[0]}\n" for symbol, ids in voice["phoneme_id_map"].items()]
    (folder / "tokens.txt").write_text("".join(lines))


def yolo(folder):
    """Seeded weights, with the statistics of real pictures so that the scores differ widely."""
    pictures = [torch.from_numpy(frames[0]) for _, frames, _ in LoadImagesAndVideos(str(ASSETS))]
    batch = torch.cat(
        [
            torch.nn.functional.interpolate(each.permute(2, 0, 1)[None] / 255, 640)
            for each in pictures
        ]
    )
    for task, suffix in {"detect": "", "segment": "-seg", "pose": "-pose"}.items():
        torch.manual_seed(0)
        model = YOLO(f"yolo11n{suffix}.yaml")
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                # Where SiLU is nearly linear, a deep random network does not amplify rounding.
                torch.nn.init.constant_(layer.bias, 2)
        for branch in model.model.model[-1].cv3:
            branch[-1].weight.data -= branch[-1].weight.data.mean(1, keepdim=True)
            torch.nn.init.constant_(branch[-1].bias, -2.5)
        with torch.no_grad():
            model.model.train()(batch)
        model.save(folder / f"{task}.pt")
        YOLO(folder / f"{task}.pt").export(format="onnx")


EXPORTS = {
    "distilgpt2": by_optimum("distilbert/distilgpt2", "text-generation-with-past"),
    "t5": by_optimum("google-t5/t5-small", "text2text-generation-with-past"),
    "sentiment": by_optimum(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "text-classification"
    ),
    "minilm": by_sentence_transformers(
        SentenceTransformer, "sentence-transformers/all-MiniLM-L6-v2"
    ),
    "ranker": by_sentence_transformers(CrossEncoder, "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "piper": piper,
    "yolo": yolo,
    "smollm2_fp32": by_genai("fp32"),
    "smollm2_int4": by_genai("int4"),
}

models = Path(sys.argv[1])
for name, export in EXPORTS.items():
    if not (models / name).exists():
        # A folder gets its name only when it is whole.
        partial = models / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        export(partial)
        partial.rename(models / name)
shutil.copyfile(str(files("silero_vad") / "data/silero_vad.onnx"), models / "silero_vad.onnx")
