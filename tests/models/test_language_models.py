"""Generating text with the models of export_optimum.py and bench/export_text_models.py."""

import json
from pathlib import Path

import numpy as np
import pytest
from comparison import DEFAULT_FOLDER
from support import ort_session

import ferrule.text

TEXT = DEFAULT_FOLDER / "text"
# Creative Commons has put the text of this dedication in the public domain.
PUBLIC_TEXT = Path("/usr/share/common-licenses/CC0-1.0")


def answers_of(name):
    return json.loads((TEXT / name / "answers.json").read_text())


def generated(model, prompts, **options):
    tokens = list(model.generate_batch(prompts, max_tokens=64, ignore_eos=True, **options))
    return [[token.id for token in tokens if token.sequence == i] for i in range(len(prompts))]


def without_merged_decoder(name, folder):
    for path in (TEXT / name).iterdir():
        if "merged" not in path.name:
            (folder / path.name).symlink_to(path)
    return folder


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("smollm2_fp32", "smollm2_optimum"),
        ("smollm2_optimum", "smollm2_optimum"),
        ("distilgpt2_optimum", "distilgpt2_optimum"),
        ("flan_t5_optimum", "flan_t5_optimum"),
        (None, "flan_t5_optimum"),
    ],
)
def test_greedy_tokens_equal_pytorchs_alone_and_in_a_batch(name, reference, tmp_path):
    model = ferrule.text.load(TEXT / name if name else without_merged_decoder(reference, tmp_path))
    answers = answers_of(reference)
    for prompt, expected in answers.items():
        assert generated(model, [prompt]) == [expected]
        assert generated(model, [prompt], speculate=False) == [expected]
    assert generated(model, list(answers)) == list(answers.values())


@pytest.mark.parametrize("name", ["whisper_optimum", "whisper_fp32", None])
def test_whisper_gives_its_transcript(name, tmp_path):
    folder = TEXT / "whisper_optimum"
    model = ferrule.text.load(
        TEXT / name if name else without_merged_decoder(folder.name, tmp_path)
    )
    features = np.load(folder / "features.npy")
    tokens = list(model.generate(features))
    assert [token.id for token in tokens] == answers_of(folder.name)
    text = "".join(token.text for token in tokens)
    assert text == " the weather is very nice today, so we are going to walk in the park."
    assert (
        model.generate_batch([0 * features, features], language="en", max_tokens=40).texts()[1]
        == text
    )


def test_in_4_bits_a_batch_and_speculation_change_no_token():
    model = ferrule.text.load(TEXT / "smollm2")
    words = PUBLIC_TEXT.read_text().split()
    prompts = [" ".join(words[40 * i : 40 * i + 3 + 20 * i]) for i in range(8)]
    alone = [generated(model, [prompt], speculate=False)[0] for prompt in prompts]
    assert [generated(model, [prompt])[0] for prompt in prompts] == alone
    assert generated(model, prompts) == alone


def test_in_4_bits_perplexity_is_within_a_hundredth_of_onnx_runtimes():
    path = TEXT / "smollm2/model.onnx"
    ids = np.array([ferrule.text.load(path.parent).encode(PUBLIC_TEXT.read_text())])
    engine = ferrule.build(path)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    empty = dict.fromkeys(ferrule.Context(engine).states, np.zeros((1, 3, 0, 64), np.float32))

    def perplexity(logits):
        logits = logits[0, :-1].astype(np.float64)
        right = logits[np.arange(len(logits)), ids[0, 1:]]
        return np.exp(np.mean(np.log(np.exp(logits).sum(1)) - right))

    ours = perplexity(engine.run(inputs | empty, outputs=["logits"])["logits"])
    theirs = perplexity(ort_session(path).run(["logits"], inputs | empty)[0])
    print(f"perplexity {ours:.3f}; ONNX Runtime's {theirs:.3f}")
    assert ours == pytest.approx(theirs, rel=0.01)


def test_a_chat_answers_and_reuses_its_earlier_turns():
    model = ferrule.text.load(TEXT / "smollm2_fp32")
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    first = model.chat(messages)
    messages.append({"role": "assistant", "content": first.text()})
    assert "Paris" in messages[1]["content"]
    assert first.endings == ["stop_token"]
    second = model.chat([*messages, {"role": "user", "content": "And of Italy?"}])
    assert "Rome" in second.text()
    assert second.reused_tokens > first.computed_tokens > second.computed_tokens
