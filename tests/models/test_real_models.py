"""Trained speech, language and detection models. export_models.py makes those from PyTorch."""

import statistics
from functools import partial

import numpy as np
import onnx
import pytest
from comparison import check, exported, floats, in_float64, integers
from huggingface_hub import hf_hub_download
from onnx import helper
from support import assert_close, instruction_sets, ort_session, run_engine

import ferrule


def check_against_ort(path, *feeds):
    session = ort_session(path)
    check(path, [(each, session.run(None, each)) for each in feeds])


def piper():
    return hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )


def phrase(phonemes, dtype=np.float32):
    return {
        "input": phonemes,
        "input_lengths": np.array([phonemes.size]),
        "scales": np.array([0, 1, 0], dtype),  # The first and the last scale the noise.
    }


def test_piper():
    check_against_ort(piper(), *(phrase(integers(1, n, low=14, high=38)) for n in (21, 8)))


def test_piper_is_nearer_float64_than_onnx_runtime(monkeypatch):
    """The model amplifies rounding by chance, so only a mean over phrases measures accuracy."""
    path = piper()
    phrases = [np.random.default_rng(i).integers(14, 38, (1, 8 + i % 4)) for i in range(24)]
    in_doubles = ferrule.build(in_float64(onnx.load(path)))
    exact = [run_engine(in_doubles, phrase(each, np.float64))[0] for each in phrases]

    def mean_error(run):
        return statistics.geometric_mean(
            np.abs(run(phrase(each))[0] - wanted).max() / np.abs(wanted).max()
            for each, wanted in zip(phrases, exact, strict=True)
        )

    theirs = mean_error(partial(ort_session(path).run, None))
    assert theirs < 1e-4
    for isa in instruction_sets():
        monkeypatch.setenv("FERRULE_ISA", isa)
        ours = mean_error(partial(run_engine, ferrule.build(path)))
        print(f"{isa}: {ours:.2g} from float64; ONNX Runtime: {theirs:.2g}")
        assert ours < theirs, isa


def cut_at(model, values):
    """Cuts the graph at these values: each becomes an output, and its readers take a new input."""
    for node in model.graph.node:
        node.input[:] = [f"{name}.given" if name in values else name for name in node.input]
    for name, value in values.items():
        model.graph.output.add(name=name)
        free = [None] * value.ndim
        model.graph.input.append(
            helper.make_tensor_value_info(f"{name}.given", onnx.TensorProto.FLOAT, free)
        )


def test_kokoro(tmp_path):
    """The waveform is chaotic: ONNX Runtime's own changes by a third or more when it optimises.

    The model takes the sine of a phase of thousands of radians, and then the angles of Fourier
    terms that are all but zero. So each of those two steps is fed ONNX Runtime's values, and what
    leads up to it is compared as an output. That still holds every node to the usual tolerance.
    """
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": floats(1, 256, low=-0.1, high=0.1),
        "speed": np.float32([1.5]),
    }
    model = onnx.load(path)
    (phase,) = (n.input[0] for n in model.graph.node if n.name.endswith("l_sin_gen/Sin"))
    (spectrum,) = (n.output[0] for n in model.graph.node if n.op_type == "STFT")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (phase, spectrum))
    expected = ort_session(model).run(None, feeds)
    del model.graph.output[1:]
    given = {phase: expected[1], spectrum: expected[2]}
    cut_at(model, given)
    onnx.save(model, tmp_path / "cut.onnx")
    try:
        check(
            tmp_path / "cut.onnx", [(feeds | {f"{n}.given": x for n, x in given.items()}, expected)]
        )
    finally:
        (tmp_path / "cut.onnx").unlink()

    waveform = ferrule.build(path).run(feeds)["waveform"]
    assert waveform.shape == expected[0].shape
    assert np.isfinite(waveform).all()


def test_whisper():
    encoder, decoder = (exported(f"whisper_tiny_{part}.dynamo") for part in ("encoder", "decoder"))
    feeds = {"features": floats(1, 80, 3000, low=-1, high=1)}
    (audio,) = ort_session(encoder).run(None, feeds)
    check(encoder, [(feeds, [audio])])
    tokens = np.array([[50258, 50259, 50359, 50363, 2425, 1002, 13]])
    check_against_ort(decoder, *({"tokens": tokens[:, :n], "audio": audio} for n in (4, 7)))


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_distilgpt2_with_a_cache(exporter):
    path = exported(f"distilgpt2.{exporter}")
    session = ort_session(path)
    cached = [value.name for value in session.get_inputs() if value.name.startswith("past.")]

    def generate(run):
        """Five greedy steps for two prompts, of which the second is padded."""
        tokens = np.array([[464, 3139, 286, 4881, 318], [0, 0, 7454, 2402, 257]])
        mask = (tokens != 0).astype(np.int64)
        cache = [np.zeros((2, 12, 0, 64), np.float32)] * len(cached)
        for _ in range(5):
            positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -tokens.shape[1] :]
            feeds = {"tokens": tokens, "mask": mask, "positions": positions}
            feeds.update(zip(cached, cache, strict=True))
            logits, *cache = run(feeds)
            yield feeds, [logits, *cache]
            tokens = logits[:, -1:].argmax(-1)
            mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)

    steps = list(generate(lambda feeds: session.run(None, feeds)))
    check(path, steps)
    # The same again, with each step fed by the engine's own cache and choice of token.
    engine = ferrule.build(path)
    own = generate(lambda feeds: engine.run(feeds).values())
    assert_close([outputs for _, outputs in own], [outputs for _, outputs in steps], 1e-4)


def test_detr():
    sizes = [(256, 320), (197, 230)]
    check_against_ort(exported("detr.torchscript"), *({"pixels": floats(1, 3, *s)} for s in sizes))
