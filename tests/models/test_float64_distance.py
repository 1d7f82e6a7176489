"""On trained models, the paired-product GEMM is about as near a float64 run as the plain one."""

import numpy as np
import onnx
import pytest
from comparison import exported, in_float64
from huggingface_hub import hf_hub_download
from locations import ROOT, SHARED
from PIL import Image
from support import instruction_sets, run_engine
from tokenizers import Tokenizer

import ferrule


def passages(repository):
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    words = (ROOT / "LICENSE").read_text().split()
    texts = [" ".join(words[at : at + 200]) for at in range(0, 1300, 160)]
    return [np.array([tokenizer.encode(text).ids[:128]]) for text in texts]


def bert_feeds():
    return [{"tokens": tokens} for tokens in passages("google-bert/bert-base-uncased")]


def gpt_feeds():
    empty = np.zeros((1, 12, 0, 64), np.float32)
    cache = {f"past.{layer}.{part}": empty for layer in range(6) for part in ("key", "value")}
    return [
        {"tokens": tokens, "mask": np.ones_like(tokens), "positions": np.arange(128)[None], **cache}
        for tokens in passages("distilbert/distilgpt2")
    ]


def picture_feeds():
    paths = sorted((SHARED / "media").glob("*.[jp][pn]g"))[:3]
    pictures = [np.asarray(Image.open(path).convert("RGB").resize((224, 224))) for path in paths]
    return [{"image": np.float32(x.transpose(2, 0, 1)[None] / 255 - 0.45) / 0.23} for x in pictures]


FEEDS = {
    "bert_trained.torchscript": bert_feeds,
    "distilgpt2.torchscript": gpt_feeds,
    "resnet50_trained.torchscript": picture_feeds,
}


def exact_outputs(path, calls):
    engine = ferrule.build(in_float64(onnx.load(path)))
    widened = [
        {k: np.float64(x) if x.dtype.kind == "f" else x for k, x in c.items()} for c in calls
    ]
    return [run_engine(engine, feeds)[0] for feeds in widened]


def distance(engine, calls, exact):
    found = np.array([run_engine(engine, feeds)[0] for feeds in calls])
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("name", FEEDS)
def test_pairing_at_most_doubles_the_distance(name, monkeypatch):
    if "paired" not in instruction_sets():
        pytest.skip("the paired kernel needs AVX-512")
    path, calls = exported(name), FEEDS[name]()
    exact = exact_outputs(path, calls)
    distances = {}
    for isa in ("avx512", "paired"):
        monkeypatch.setenv("FERRULE_ISA", isa)
        distances[isa] = distance(ferrule.build(path), calls, exact)
    print(name, distances)
    assert distances["avx512"] < 1e-5
    assert distances["avx512"] != distances["paired"] < 2 * distances["avx512"]
