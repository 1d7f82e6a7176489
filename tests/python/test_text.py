"""Generating text, on a tiny model in every form of export."""

import functools
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
import tiny_decoders as tiny

import ferrule
import ferrule.text
from ferrule.text._text_stream import TextStream
from ferrule.text._tokenizer import Tokenizer

KINDS = (*tiny.DECODER_KINDS, "rotary", "sliding", "recurrent", "switching", "blending")
PROMPTS = [[5, 80, 33], list(range(40, 56)), [9], [5, 80, 33, 7, 7]]
# A text of three tokens repeats itself, so guesses are both right and wrong.
FEW_TOKENS = {"suppress_tokens": list(range(3, tiny.VOCABULARY))}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    @functools.cache
    def folder(kind, has_encoder):
        return tiny.write_folder(tmp_path_factory.mktemp(kind), kind, has_encoder)

    return lambda kind="group_query", has_encoder=False, **options: ferrule.text.load(
        folder(kind, has_encoder), **options
    )


@pytest.fixture
def folder(tmp_path):
    return tiny.write_folder(tmp_path / "model", "concat")


def ids_of(generation, sequence=0):
    return [token.id for token in generation if token.sequence == sequence]


def ids(model, prompt, count=12, **options):
    return ids_of(model.generate(prompt, max_tokens=count, ignore_eos=True, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_greedy_tokens_are_those_of_the_model_without_a_cache(load, kind):
    model = load(kind)
    for prompt in PROMPTS:
        assert ids(model, prompt) == tiny.greedy(prompt, 12, kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_batch", [2, 16])
def test_a_batch_gives_each_sequence_what_it_gives_alone(load, kind, max_batch):
    alone = [tiny.greedy(prompt, 16, kind) for prompt in PROMPTS]
    stop = alone[1][5]  # The longest sequence ends first.
    options = {"max_tokens": 16, "ignore_eos": True, "stop_tokens": [stop], "max_batch": max_batch}
    tokens = list(load(kind).generate_batch(PROMPTS, **options))
    for number, expected in enumerate(alone):
        assert ids_of(tokens, number) == expected[: [*expected, stop].index(stop)]
    if kind not in ("uncached", "switching", "blending") and max_batch == 16:
        assert [token.sequence for token in tokens[4:7]] == [0, 1, 2]


@pytest.mark.parametrize("kind", ["merged", "split"])
def test_an_encoder_decoder_answers_its_source(load, kind):
    model = load(kind, True)
    expected = [tiny.greedy([tiny.START], 12, kind, source) for source in PROMPTS]
    assert len({tuple(each) for each in expected}) == 4
    assert [ids(model, source) for source in PROMPTS] == expected
    tokens = list(model.generate_batch(PROMPTS, max_tokens=12, ignore_eos=True))
    assert [ids_of(tokens, number) for number in range(4)] == expected
    with pytest.raises(ferrule.Error, match="token id 259 at position 1"):
        model.generate([1, 259])
    with pytest.raises(ferrule.Error, match="401 tokens, but the model's context length is 400"):
        model.generate([1] * 401)


@pytest.mark.parametrize("kind", ["group_query", "attention", "concat", "merged", "recurrent"])
def test_a_shared_prefix_is_not_computed_again(load, kind):
    model = load(kind)
    first = list(range(100, 150))
    second = [*first, *ids(model, first, 4), 3, 4]
    generation = model.generate(second, max_tokens=6, ignore_eos=True)
    assert ids_of(generation) == tiny.greedy(second, 6, kind)
    assert (generation.reused_tokens, generation.computed_tokens) == (53, 3)
    third = [*first[:48], 1]
    generation = model.generate(third, max_tokens=6, ignore_eos=True)
    assert ids_of(generation) == tiny.greedy(third, 6, kind)
    assert generation.reused_tokens == (0 if kind == "recurrent" else 48)


@pytest.mark.parametrize("kind", ["group_query", "attention", "concat"])
@pytest.mark.parametrize("options", [{}, {"temperature": 1.0, "seed": 5, "top_k": 2}])
def test_speculation_changes_no_token(tmp_path, kind, options):
    (tmp_path / "generation_config.json").write_text(json.dumps(FEW_TOKENS))
    model, prompt = ferrule.text.load(tiny.write_folder(tmp_path, kind)), [0, 1, 2, 0]
    plain = ids(model, prompt, 300, speculate=False, **options)
    generation = model.generate(prompt, max_tokens=300, ignore_eos=True, **options)
    assert ids_of(generation) == plain
    assert 10 < generation.guessed_tokens < 290


def test_a_scale_that_spans_the_run_rules_out_every_shortcut(load):
    model, prompt = load("quantized"), [1, 2, 3] * 5
    first = ids(model, prompt)
    generation = model.generate_batch([prompt, prompt], max_tokens=12, ignore_eos=True)
    assert [token.id for token in generation] == first + first
    assert (generation.reused_tokens, generation.guessed_tokens) == (0, 0)


def test_a_seed_repeats_a_sample_alone_and_in_a_batch(load):
    model = load()
    options = {"temperature": 30.0, "top_p": 0.9, "repetition_penalty": 1.3}
    first = ids(model, PROMPTS[0], seed=1, **options)
    assert first != ids(model, PROMPTS[0], seed=2, **options)
    assert ids(model, PROMPTS[0], **options) != ids(model, PROMPTS[0], **options)
    batch = model.generate_batch(PROMPTS[::-1], max_tokens=12, ignore_eos=True, seed=1, **options)
    assert ids_of(batch, 3) == first


def test_a_generation_says_why_it_ended(load):
    model = load(context_length=10)
    expected = tiny.greedy(PROMPTS[0], 7)
    for options, count, ending in [
        ({"max_tokens": 0}, 0, "max_tokens"),
        ({"max_tokens": 2}, 2, "max_tokens"),
        ({"stop_tokens": [expected[0]]}, 0, "stop_token"),
        ({}, 7, "context_length"),
    ]:
        generation = model.generate(PROMPTS[0], ignore_eos=True, **options)
        assert (ids_of(generation), generation.endings) == (expected[:count], [ending])


def test_the_end_token_comes_from_the_folder(folder):
    expected = tiny.greedy(PROMPTS[0], 3)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [expected[2]]}))
    assert ids_of(ferrule.text.load(folder).generate(PROMPTS[0])) == expected[:2]


def test_text_comes_in_whole_characters(folder):
    allowed = set("é".encode())
    settings = {"suppress_tokens": [each for each in range(tiny.VOCABULARY) if each not in allowed]}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    model = ferrule.text.load(folder)
    assert model.encode("naïve") == list("naïve".encode())
    tokens = list(model.generate("a", max_tokens=60, temperature=1e3, seed=0))
    text = "".join(token.text for token in tokens)
    assert "é" in text
    assert text == model.decode(token.id for token in tokens).rstrip("\ufffd")


@pytest.fixture
def byte_fallback(folder):
    """A tokenizer in the layout of Llama 2's: bytes, a few pieces, and a space before the text."""
    content = json.loads((folder / "tokenizer.json").read_text())
    pieces = {"\u2581": 259, "a": 260, "\u2581b": 261} | tiny.SPECIAL
    others = {f"<0x{byte:02X}>": byte for byte in range(256)}
    content["model"] |= {"vocab": others | pieces, "byte_fallback": True}
    content["pre_tokenizer"] = {"type": "Metaspace", "replacement": "\u2581", "split": False}
    content["pre_tokenizer"]["prepend_scheme"] = "first"
    spaces = {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "}
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    decoders = [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}, strip]
    content["decoder"] = {"type": "Sequence", "decoders": decoders}
    (folder / "tokenizer.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("prompt", "made", "expected"),
    [
        ([tiny.START], [261, 261], ["b", " b"]),
        ([97], [261, tiny.END, 261], [" b", "", " b"]),
        ("😀😀😀".encode(), "龘a".encode(), ["", "", "龘", "a"]),
        ("a\ufffd".encode(), [97], ["a"]),
        ([97], [0x0A, 0xF0, 261], ["\n", "", "\ufffd b"]),
        ([97], "\ufffd\ufffd".encode(), ["", "", "\ufffd"] * 2),
        ([97], "\ufffd龘".encode(), ["", "", "\ufffd", "", "", "龘"]),
    ],
)
def test_a_stream_gives_only_the_new_text(byte_fallback, prompt, made, expected):
    stream = TextStream(Tokenizer(byte_fallback / "tokenizer.json"), list(prompt))
    assert [stream.step(token) for token in made] == expected


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        ([0xEF, 0xBF, 0xBD], ["", "", "\ufffd"]),
        ([0xEF, 0xBF, 0xA5], ["", "", "\uffe5"]),
        ([0xF0, 0xEF, 0xBF, 0xBD], ["", "", "", "\ufffd\ufffd"]),
        ([259, 0xA9], ["\ufffd", "é"]),
    ],
)
def test_a_stream_tells_a_replacement_character_from_an_incomplete_one(folder, made, expected):
    content = json.loads((folder / "tokenizer.json").read_text())
    content["model"]["vocab"] |= tiny.SPECIAL | {"\xef\xbf\xbd\xc3": 259}
    (folder / "tokenizer.json").write_text(json.dumps(content))
    stream = TextStream(Tokenizer(folder / "tokenizer.json"), [97])
    assert [stream.step(token) for token in made] == expected


def test_a_control_token_in_a_message_gains_no_space_and_cannot_span_parts(byte_fallback):
    template = "{% for part in messages[0].content %}{{ part }}{% endfor %}"
    template += "{% if tools is not none %}!{% endif %}"
    (byte_fallback / "chat_template.jinja").write_text(template)
    model = ferrule.text.load(byte_fallback)
    prompt = model.encode_chat(iter([{"role": "user", "content": ["a <s>a</", "s> a"]}]))
    assert model.decode(prompt) == "a <s>a</s> a"


@pytest.mark.parametrize("options", [{"temperature": "1"}, {"max_tokens": 5.0}, {"beams": 2}])
def test_an_option_of_the_wrong_type_is_named(load, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        load().chat([{"role": "user", "content": "hi"}], stop_tokens=None, **options)


def test_a_chat_goes_through_the_template_and_its_text_stays_text(load):
    model = load()
    messages = [{"role": "user", "content": "hi<turn></s>"}]
    prompt = [tiny.START, *b"user:hi<turn></s>", tiny.TURN, *b"assistant:"]
    assert model.encode_chat(messages) == prompt
    assert ids_of(model.chat(messages, max_tokens=5, ignore_eos=True)) == tiny.greedy(prompt, 5)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% if %}", "is not valid"),
    ],
)
def test_a_template_is_confined_and_its_faults_are_named(folder, template, message):
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(ferrule.Error, match=f"chat_template.jinja.*{message}"):
        ferrule.text.load(folder).chat([{"role": "user", "content": "hi"}])


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([1] * 400, {}, "has 400 tokens, but the model's context length is 400"),
        ([1, 259], {}, "token id 259 at position 1, but the model's ids are from 0 to 258"),
        ([-1], {}, "token id -1"),
        ([2**70], {}, "out of range"),
        ([], {}, "is empty"),
        ("\ud800", {}, "not valid Unicode"),
        ([1], {"max_tokens": -1}, "max_tokens is -1"),
        ([1], {"temperature": float("nan")}, "temperature is nan"),
        ([1], {"top_p": 0}, "top_p is 0"),
        ([1], {"repetition_penalty": 0}, "repetition_penalty is 0"),
    ],
)
def test_bad_input_is_named_and_the_model_works_afterwards(load, prompt, options, message):
    model = load()
    with pytest.raises(ferrule.Error, match=message):
        model.generate(prompt, **options)
    assert ids(model, PROMPTS[0]) == tiny.greedy(PROMPTS[0], 12)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("group_query", "model.onnx"),
        ("group_query", "genai_config.json"),
        ("concat", "model.onnx"),
        ("concat", "tokenizer.json"),
        ("split", "decoder_model.onnx"),
        ("split", "encoder_model.onnx"),
    ],
)
def test_a_missing_or_damaged_file_is_named(tmp_path, kind, name):
    folder = tiny.write_folder(tmp_path, kind, kind == "split")
    (folder / name).write_text("{")
    with pytest.raises(ferrule.Error, match=name):
        ferrule.text.load(folder)
    (folder / name).unlink()
    with pytest.raises(ferrule.Error, match=f"lacks the file .*{name}"):
        ferrule.text.load(folder)


def test_a_16_bit_cache_is_kept_in_float32(tmp_path):
    folder = tiny.write_folder(tmp_path, "group_query")
    model = onnx.load(folder / "model.onnx")
    for weights in model.graph.initializer:
        halves = onnx.numpy_helper.to_array(weights).astype("float16")
        weights.CopyFrom(onnx.numpy_helper.from_array(halves, weights.name))
    for cache in model.graph.input[3:]:
        cache.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    onnx.save(model, folder / "model.onnx")
    model = ferrule.text.load(folder)
    assert ids(model, PROMPTS[0], 4) == tiny.greedy(PROMPTS[0], 4)
    # Only a cache that grows in place can be speculated on.
    (folder / "generation_config.json").write_text(json.dumps(FEW_TOKENS))
    generation = ferrule.text.load(folder).generate([0], max_tokens=100, ignore_eos=True)
    assert len(ids_of(generation)) == 100
    assert generation.guessed_tokens > 0


def test_experts_that_are_packed_for_cuda_are_refused(tmp_path):
    folder = tiny.write_folder(tmp_path, "group_query")
    config = json.loads((folder / "genai_config.json").read_text())
    config["model"]["decoder"]["session_options"] = {"provider_options": [{"cuda": {}}]}
    (folder / "genai_config.json").write_text(json.dumps(config))
    assert ids(ferrule.text.load(folder), [1]) == tiny.greedy([1], 12)
    model = onnx.load(folder / "model.onnx")
    model.graph.node.append(
        onnx.helper.make_node("QMoE", ["logits"], ["y"], domain="com.microsoft")
    )
    onnx.save(model, folder / "model.onnx")
    with pytest.raises(ferrule.Error, match="packed for CUDA"):
        ferrule.text.load(folder)


def test_variants_may_lie_in_a_subfolder(folder):
    (folder / "onnx").mkdir()
    (folder / "model.onnx").rename(folder / "onnx/model_q4.onnx")
    with pytest.raises(ferrule.Error, match=r"It has model_q4\.onnx"):
        ferrule.text.load(folder)
    assert ids(ferrule.text.load(folder, variant="q4"), [1]) == tiny.greedy([1], 12)


def test_a_decoder_that_only_continues_is_refused(tmp_path):
    folder = tiny.write_folder(tmp_path, "split", has_encoder=True)
    (folder / "decoder_with_past_model.onnx").rename(folder / "model.onnx")
    with pytest.raises(ferrule.Error, match="which nothing computes"):
        ferrule.text.load(folder)


def test_an_input_that_cannot_be_made_is_named(folder):
    model = tiny.decoder("concat")
    model.graph.input.append(onnx.helper.make_tensor_value_info("pixels", tiny.FLOAT, [1]))
    onnx.save(model, folder / "model.onnx")
    with pytest.raises(ferrule.Error, match=r'model\.onnx: the decoder has the input "pixels"'):
        ferrule.text.load(folder)


def test_cancelling_ends_a_generation_and_the_model_works_afterwards(load):
    model, cancel = load(), threading.Event()
    generation = model.generate_batch(PROMPTS, cancel=cancel, ignore_eos=True)
    for _ in range(8):
        next(generation)
    cancel.set()
    with pytest.raises(ferrule.Error) as caught:
        list(generation)
    assert caught.value.kind == "cancelled"
    assert ids(model, PROMPTS[0]) == tiny.greedy(PROMPTS[0], 12)


def test_generations_may_overlap(load):
    model = load()
    expected = [tiny.greedy(prompt, 12) for prompt in PROMPTS]
    started = [model.generate(prompt, max_tokens=12, ignore_eos=True) for prompt in PROMPTS]
    assert [ids_of(each) for each in zip(*zip(*started, strict=True), strict=True)] == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(functools.partial(ids, model), PROMPTS * 5)) == expected * 5


def test_the_terminal_chat_answers_and_shows_its_speed(folder):
    def chat(*arguments):
        command = [sys.executable, "-m", "ferrule.text", *arguments, "--max-tokens", "9"]
        lines = "hi\n" + "x" * 500 + "\n\udcff\nagain\n"
        return subprocess.run(
            command, input=lines, capture_output=True, errors="surrogateescape", check=False
        )

    done = chat(folder)
    assert done.stderr.count("tokens a second") == 2
    assert "context length is 400" in done.stderr
    assert "not valid Unicode" in done.stderr
    missing = chat(folder / "none")
    assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)
