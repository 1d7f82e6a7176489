"""Each program gives the same results on ONNX Runtime and under `python -m ferrule.ort`."""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from locations import ROOT
from package_programs import MODELS, RUNTIMES, run_program
from PIL import Image, ImageDraw, ImageFont

import ferrule

# The tolerance of a probability. The models are deep, and the runtimes order their sums
# differently.
TOLERANCE = 1e-4
LINES = ["The quick brown fox jumps", "over the lazy dog.", "Invoice 2041: total 318.50"]


def on_both(program, *arguments):
    """Ferrule's results and ONNX Runtime's, each from a process that had only that runtime."""
    return [run_program(runtime, program, *arguments)["results"] for runtime in RUNTIMES]


def assert_same(ours, theirs):
    """Each result ends with probabilities. All else in it must be equal."""
    assert [each[:-1] for each in ours] == [each[:-1] for each in theirs]
    for own, real in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own[-1], real[-1], rtol=0, atol=TOLERANCE)


def page(size=36):
    image = Image.new("RGB", (20 * size, 8 * size), "white")
    for index, line in enumerate(LINES):
        place = (size, size + 2 * size * index)
        ImageDraw.Draw(image).text(place, line, "black", ImageFont.load_default(size))
    return image


def test_magika(tmp_path):
    page().save(tmp_path / "a", "png")
    page().save(tmp_path / "b", "jpeg")
    page().save(tmp_path / "c", "pdf")
    (tmp_path / "d").write_bytes(gzip.compress((ROOT / "LICENSE").read_bytes()))
    known = {
        "png": tmp_path / "a",
        "jpeg": tmp_path / "b",
        "pdf": tmp_path / "c",
        "gzip": tmp_path / "d",
        "python": __file__,
        "elf": Path(sys.executable).resolve(),
        "markdown": ROOT / "README.md",
    }
    others = sorted(
        path for folder in ("scripts", "src/base") for path in (ROOT / folder).iterdir()
    )
    ours, theirs = on_both("identify_files.py", *known.values(), *others)
    assert [label for _, label, _ in ours[: len(known)]] == list(known)
    assert_same(ours, theirs)


def test_rapidocr(tmp_path):
    pages = [page(), page(22).rotate(4, Image.BICUBIC, fillcolor="white"), page().rotate(180)]
    paths = [tmp_path / f"{index}.png" for index in range(len(pages))]
    for image, path in zip(pages, paths, strict=True):
        image.save(path)
    ours, theirs = on_both("read_text.py", *paths)
    assert ours[0][0] == LINES
    assert_same(ours, theirs)


def spoken(phonemes):
    """Samples at 16 kHz, from one of Piper's voices."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, settings = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    voice = json.loads(Path(settings).read_text())
    ids = [voice["phoneme_id_map"][each][0] for each in "_".join(f"^{phonemes}$")]
    feeds = {"input": [ids], "input_lengths": [len(ids)], "scales": [0, 1, 0]}
    samples = ferrule.build(model).run(feeds)["output"].ravel()
    times = np.arange(0, len(samples), voice["audio"]["sample_rate"] / 16000)
    return np.interp(times, np.arange(len(samples)), samples)


def test_silero_vad(tmp_path):
    speech, pause = spoken("ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."), np.zeros(24000)
    audio = np.concatenate([pause, speech, pause, speech / 2, pause])
    audio += np.random.default_rng(0).normal(0, 0.002, len(audio))
    np.save(tmp_path / "audio.npy", audio.astype(np.float32))
    ours, theirs = on_both("find_speech.py", tmp_path / "audio.npy")
    for rate, spans, _ in ours:
        starts = [span["start"] / rate for span in spans]
        np.testing.assert_allclose(starts, [1.5, 3 + len(speech) / 16000], atol=0.3)
    assert_same(ours, theirs)


def test_optimum():
    ours, theirs = on_both("use_optimum.py", MODELS)
    assert "Haus" in ours[1][0][0]
    assert ours[3][0][3:5] == ["NEGATIVE", "POSITIVE"]
    assert_same(ours, theirs)


def test_optimums_exporter_optimizer_and_quantizer(tmp_path):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    ours, theirs = (
        run_program(runtime, "use_optimums_tools.py", name, tmp_path / runtime)["results"]
        for runtime in RUNTIMES
    )
    np.testing.assert_allclose(ours[:2], theirs[:2], rtol=0, atol=TOLERANCE)
    # Rounding activations to 8 bits magnifies any difference, so each is held to the exact model.
    own_error, real_error = (np.abs(np.subtract(each[2], each[0])).max() for each in (ours, theirs))
    assert 0 < own_error < 2 * real_error


@pytest.mark.parametrize("program", ["use_sentence_transformers.py", "use_fastembed.py"])
def test_embedding_and_ranking(program):
    ours, theirs = on_both(program, MODELS)
    (nearest, _), (ranks, _) = ours
    assert (nearest, ranks[0]) == (0, 2)
    assert_same(ours, theirs)


def test_genai():
    ours, theirs = on_both("use_genai.py", MODELS)
    assert "Paris" in ours[0][0][0]
    assert "Tokyo" in ours[3][0][0]
    assert_same(ours, theirs)


def test_sherpa():
    ours, theirs = on_both("use_sherpa.py", MODELS)
    ((length, spans, _),) = ours
    starts = [start for start, _ in spans]
    np.testing.assert_allclose(starts, [24000, 48000 + length], atol=4800)
    assert_same(ours, theirs)


def test_ultralytics():
    ours, theirs = on_both("use_ultralytics.py", MODELS)
    assert all(len(classes) >= 5 for classes, _ in ours)
    assert_same(ours, theirs)
