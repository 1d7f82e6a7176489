"""BeamSearch, WhisperBeamSearch, GreedySearch and Sampling, against ONNX Runtime."""

import numpy as np
import pytest
from search_models import END, PAD, START, VOCABULARY, decoder_only, encoder_decoder, search
from single_node import integers, normal
from support import assert_close, interpret, run_engine, run_ort

import ferrule

PROMPTS = np.array([[PAD, PAD, 7, 9], [5, 12, 20, 8], [PAD, 6, 6, 15]])
FEATURES = normal(3, 8, 6)
SCORED = ("sequences", "sequences_scores")
BEAMS = {
    "max_length": 16,
    "min_length": 0,
    "num_beams": 4,
    "num_return_sequences": 3,
    "length_penalty": 1.0,
}
RULES = [
    {},
    {"min_length": 11, "repetition_penalty": 1.7},
    {"vocab_mask": np.arange(VOCABULARY) % 4 != 2},
    {"prefix_vocab_mask": integers(3, VOCABULARY, high=1)},
    {"attention_mask": [[0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 1, 1]]},
]
TIMESTAMPS = {
    "translate_token_id": 5,
    "transcribe_token_id": 6,
    "start_of_lm_token_id": 7,
    "no_timestamps_token_id": 9,
    "beginning_timestamp_token_id": 10,
}


def results(model, feeds):
    yield interpret(model, feeds)
    yield run_engine(ferrule.build(model, threads=1), feeds)


def expect_ort(model, feeds):
    expected = run_ort(model, feeds)
    for outputs in results(model, feeds):
        assert_close(outputs, expected)
    return expected[0]


@pytest.mark.parametrize("rules", [*RULES, {"length_penalty": 0.3}, {"length_penalty": 2.0}])
@pytest.mark.parametrize("graphs", [decoder_only, encoder_decoder])
def test_beam_search(graphs, rules):
    attributes = graphs() | {"early_stopping": 1}
    expect_ort(*search("BeamSearch", attributes, SCORED, input_ids=PROMPTS, **BEAMS | rules))


@pytest.mark.parametrize(
    "attributes",
    [
        decoder_only(has_init_decoder=True),
        decoder_only() | {"no_repeat_ngram_size": 1},
        decoder_only() | {"no_repeat_ngram_size": 2, "vocab_size": VOCABULARY},
        encoder_decoder(encoder_decodes=False),
        encoder_decoder(extra="encoder_hidden_states"),
        encoder_decoder(extra="encoder_input_ids"),
        encoder_decoder(length="S"),
    ],
)
@pytest.mark.parametrize("width", [1, 3])
def test_every_form_of_subgraph(attributes, width):
    beams = BEAMS | {"num_beams": width, "num_return_sequences": width, "min_length": 8}
    attributes = attributes | {"early_stopping": 1}
    expect_ort(*search("BeamSearch", attributes, SCORED, input_ids=PROMPTS, **beams))


@pytest.mark.parametrize("penalty", [0.0, 0.6, 1.0])
def test_a_prompt_stops_when_it_would_alone(penalty):
    # In a batch, ONNX Runtime decides this from the scores of another prompt.
    def model_of(prompts):
        beams = BEAMS | {"length_penalty": penalty, "max_length": 30}
        return search("BeamSearch", decoder_only(), SCORED, input_ids=prompts, **beams)

    alone = [run_ort(*model_of(prompt[None])) for prompt in PROMPTS]
    expected = [np.concatenate(parts) for parts in zip(*alone, strict=True)]
    assert (expected[0][..., -1] == PAD).any(), "no sequence ends early"
    for outputs in results(*model_of(PROMPTS)):
        assert_close(outputs, expected)


def test_the_scores_of_each_step():
    beams = BEAMS | {"max_length": 8}
    attributes = decoder_only() | {"eos_token_id": 0}
    model, feeds = search("BeamSearch", attributes, (*SCORED, "scores"), input_ids=PROMPTS, **beams)
    expected = run_ort(model, feeds)[2]
    for outputs in results(model, feeds):
        # Idle beams start at -1e9, which would hide any error in the others.
        assert_close(outputs[2], expected)
        assert_close(outputs[2].clip(-100), expected.clip(-100))


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"decoder_input_ids": [[START, 8, 6], [START, 2, 5], [START, 8, 5]], "temperature": 0.7},
        {"logits_processor": 1, "min_length": 12},
        {"logits_processor": 1, "decoder_input_ids": [[START, 6, 10]] * 3, "num_beams": 3},
        {"logits_processor": 0, "repetition_penalty": 1.3},
    ],
)
@pytest.mark.parametrize("extra", [None, "encoder_hidden_states"])
def test_whisper(given, extra):
    attributes = encoder_decoder(True, extra=extra) | TIMESTAMPS | {"early_stopping": 1}
    expect_ort(
        *search("WhisperBeamSearch", attributes, SCORED, input_ids=FEATURES, **BEAMS | given)
    )


def test_whisper_as_older_exports_have_it():
    attributes = encoder_decoder(True) | {"early_stopping": 1}
    expect_ort(*search("BeamSearch", attributes, SCORED, input_ids=FEATURES, **BEAMS))


def test_the_probability_of_no_speech():
    # ONNX Runtime's CPU kernel leaves this output unset, so it is taken from the first scores.
    outputs = ("sequences", "", "scores", "", "no_speech")
    attributes = encoder_decoder(True) | {"no_speech_token_id": 8}
    model, feeds = search("WhisperBeamSearch", attributes, outputs, input_ids=FEATURES, **BEAMS)
    expected = np.exp(run_ort(model, feeds)[1][0, :, 0, 8])
    for _, _, no_speech in results(model, feeds):
        assert_close(no_speech, expected)


def test_nan_in_one_prompt_leaves_the_others_alone():
    model, feeds = search(
        "WhisperBeamSearch", encoder_decoder(True), SCORED, input_ids=FEATURES, **BEAMS
    )
    expected = [x[1:] for x in interpret(model, feeds)]
    feeds["input_ids"][0] = np.nan
    for outputs in results(model, feeds):
        assert_close([x[1:] for x in outputs], expected)


def expect_ort_until_the_end(model, feeds):
    """Once all sequences have ended, ONNX Runtime leaves the rest of its output unset."""
    [expected] = run_ort(model, feeds)
    has_ended = (expected == PAD).all(0)
    expected[:, np.maximum.accumulate(has_ended)] = PAD
    for outputs in results(model, feeds):
        assert_close(outputs, [expected])
    return expected


@pytest.mark.parametrize("rules", RULES)
def test_greedy_search(rules):
    attributes = decoder_only() | {"no_repeat_ngram_size": 2}
    given = {"input_ids": PROMPTS, "max_length": 20} | rules
    assert END not in expect_ort_until_the_end(*search("GreedySearch", attributes, **given))


@pytest.mark.parametrize(
    "attributes",
    [
        {"top_p": 1.0},
        {"top_p": 0.8, "temperature": 2.5, "min_tokens_to_keep": 1},
        {"top_p": 0.1, "min_tokens_to_keep": 3},
        {"top_p": 0.7, "temperature": 2.0, "custom": 1},
    ],
    ids=str,
)
def test_a_seed_samples_what_it_does_in_onnx_runtime(attributes):
    texts = set()
    for seed in (0, 7, 2**31 - 1, 123456):
        given = {"input_ids": PROMPTS[1:2], "max_length": 20, "min_length": 12, "seed": seed}
        # Padding must mean that the sequence has ended.
        given["vocab_mask"] = np.arange(VOCABULARY) != PAD
        model, feeds = search("Sampling", decoder_only() | attributes, **given)
        texts.add(expect_ort_until_the_end(model, feeds).tobytes())
    assert len(texts) > 2


def test_a_presence_penalty_lowers_the_marked_tokens():
    marked = np.tile(np.arange(VOCABULARY) % 2, (3, 1))
    attributes = decoder_only() | {"top_p": 1.0, "presence_penalty": 1000.0}
    given = {"input_ids": PROMPTS, "max_length": 20, "min_length": 20}
    expected = run_ort(*search("Sampling", attributes, vocab_mask=1 - marked[0], **given))
    for outputs in results(*search("Sampling", attributes, presence_mask=marked, **given)):
        assert_close(outputs, expected)


def test_an_engine_file_keeps_the_subgraphs(tmp_path):
    attributes = encoder_decoder(encoder_decodes=False) | {"early_stopping": 1}
    model, feeds = search("BeamSearch", attributes, SCORED, input_ids=PROMPTS, **BEAMS)
    ferrule.build(model).save(tmp_path / "search.engine")
    assert_close(run_engine(ferrule.load(tmp_path / "search.engine"), feeds), run_ort(model, feeds))


@pytest.mark.parametrize(
    ("attributes", "given", "cause"),
    [
        ({}, {"max_length": 4}, "max_length, which counts the prompt, must be from 5"),
        ({}, {"max_length": 2**31 - 1}, "must be from 5 to 16384"),
        ({}, {"num_beams": 0}, "num_beams must be from 1"),
        ({}, {"num_return_sequences": 5}, "num_return_sequences must be from 1 to 4"),
        ({}, {"length_penalty": np.nan}, "length_penalty must be finite"),
        ({}, {"repetition_penalty": 0.0}, "repetition_penalty must be positive"),
        ({}, {"vocab_mask": [1, 1]}, "vocab_mask must be int32"),
        ({}, {"attention_mask": [[1]]}, "attention_mask must be int32"),
        ({}, {"input_ids": PROMPTS[:, :0]}, "not empty"),
        ({}, {"input_ids": PROMPTS + 100}, "out of range"),
        ({}, {"decoder_input_ids": PROMPTS}, "needs a model with an encoder"),
        ({"vocab_size": 99}, {}, "only 24 logits"),
        ({"model_type": 5}, {}, "model_type must be"),
        ({"model_type": 1}, {}, "encoder"),
        ({"decoder": encoder_decoder()["decoder"]}, {}, "decoder must have 5 inputs"),
        (encoder_decoder(True), {"input_ids": normal(1, 9, 6)}, '"encoder_input_ids" is declared'),
        (encoder_decoder(True), {"input_ids": FEATURES, "logits_processor": 1}, "timestamps need"),
        ({"decoder_output_cross_qk": 1}, {}, "export the model for the CPU"),
    ],
)
def test_bad_input_is_refused(attributes, given, cause):
    given = BEAMS | {"input_ids": PROMPTS} | given
    model, feeds = search("BeamSearch", decoder_only() | attributes, **given)
    with pytest.raises(ferrule.Error, match=f"BeamSearch.*{cause}"):
        ferrule.build(model).run(feeds)
