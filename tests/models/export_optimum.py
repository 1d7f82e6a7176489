"""Exports language models with optimum for test_text.py, each with what PyTorch generates.

It needs scripts/requirements/optimum.txt, in an environment of its own: optimum pins an older
transformers than the other exports use.
"""

import json
import os
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from optimum.exporters.onnx import main_export

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
FOLDER = CACHE / "ferrule/models/text"
STORIES = ["The history of the city of Paris begins", "One, two, three", "def fibonacci(n):"]
TASKS = ["Translate to German: The house is wonderful.", "Write a long story about a dog.", "Hi"]
# "The weather is very nice today, so we are going to walk in the park."
PHONEMES = "ðə wˈɛðɚɹ ɪz vˈɛɹi nˈaɪs tədˈeɪ, sˌoʊ wiː ɑːɹ ɡˌoʊɪŋ tə wˈɔːk ɪnðə pˈɑːɹk."


def greedy_tokens(name, auto_class, prompts):
    """64 for each prompt, whether or not the text ends."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = auto_class.from_pretrained(name, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    made = (
        model.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=64, do_sample=False)
        for text in prompts
    )
    return {text: ids[0, -64:].tolist() for text, ids in zip(prompts, made, strict=True)}


def speech():
    """At 16 kHz, from a Piper voice."""
    import onnxruntime

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{voice}.json")).read_text())
    ids = [config["phoneme_id_map"][each][0] for each in f"^_{'_'.join(PHONEMES)}_$"]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    session = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", voice))
    wave = session.run(None, inputs)[0].ravel()
    times = np.arange(0, len(wave), config["audio"]["sample_rate"] / 16_000)
    return np.interp(times, np.arange(len(wave)), wave)


def transcript_tokens(name, folder):
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(speech(), sampling_rate=16_000, return_tensors="pt").input_features
    np.save(folder / "features.npy", features)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    return model.generate(features)[0].tolist()


def export(folder, name, task, answers):
    if not (path := folder / "answers.json").exists():
        main_export(name, folder, f"{task}-with-past")
        path.write_text(json.dumps(answers(name)))


def main():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for stem, name in (
        ("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ("distilgpt2", "distilbert/distilgpt2"),
    ):
        export(
            FOLDER / f"{stem}_optimum",
            name,
            "text-generation",
            lambda name: greedy_tokens(name, transformers.AutoModelForCausalLM, STORIES),
        )
    export(
        FOLDER / "flan_t5_optimum",
        "google/flan-t5-small",
        "text2text-generation",
        lambda name: greedy_tokens(name, transformers.AutoModelForSeq2SeqLM, TASKS),
    )
    export(
        whisper := FOLDER / "whisper_optimum",
        "openai/whisper-tiny",
        "automatic-speech-recognition",
        lambda name: transcript_tokens(name, whisper),
    )


if __name__ == "__main__":
    main()
