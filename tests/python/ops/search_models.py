"""Tiny models in the forms that ONNX Runtime's convert_generation and Whisper exporter write.

Each is one layer of attention, so its logits depend on all of its caches, masks and positions.
"""

import numpy as np
import onnx
from onnx import helper
from single_node import normal
from support import make_model

VOCABULARY, WIDTH, END, PAD, START = 24, 8, 3, 1, 4
WEIGHTS = {
    "words": normal(VOCABULARY, WIDTH),
    "places": normal(40, WIDTH),
    "head": normal(WIDTH, VOCABULARY) * 0.7,
    # Makes the end likely enough that sequences end at different times.
    "prior": np.eye(VOCABULARY, dtype=np.float32)[END] * 2,
}
LOGITS = f"float[B, S, {VOCABULARY}] logits"
HEAD = "sum = Add(x, mixed)\n product = MatMul(sum, head)\n logits = Add(product, prior)"


def _graph(inputs, outputs, nodes):
    return onnx.parser.parse_graph(f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{{nodes}}}")


def _caches(tense, *kinds):
    return [
        f"float[B, 2, {tense}_{kind}, 4] {tense}_{part}_{kind}_0"
        for kind in kinds
        for part in ("key", "value")
    ]


def decoder_only(has_init_decoder=False):
    def graph(scale):
        return _graph(
            [
                *("int32[B, S] input_ids", "int32[B, S] position_ids"),
                *("int32[B, T] attention_mask", "float[2, B, 2, P, 4] past_0"),
            ],
            [LOGITS, "float[2, B, 2, T, 4] present_0"],
            f"""word = Gather(words, input_ids)
            place = Gather(places, position_ids)
            x = Add(word, place)
            bias = Constant <value_floats = [{", ".join(["0.0"] * 24)}]> ()
            mixed, present_0 = com.microsoft.Attention
                <num_heads = 2, unidirectional = 1, scale = {scale}>
                (x, head, bias, attention_mask, past_0)
            {HEAD}""",
        )

    # The init_decoder differs, so that a test can tell which has run.
    return {"decoder": graph(0.1)} | ({"init_decoder": graph(0.9)} if has_init_decoder else {})


def _decoding(tokens, past, cross, mask):
    return f"""x = Gather(words, {tokens})
        own, present_key_self_0, present_value_self_0 = com.microsoft.MultiHeadAttention
            <num_heads = 2, unidirectional = 1, scale = 0.1> (x, x, x {past})
        mixed = com.microsoft.MultiHeadAttention <num_heads = 2>
            (own, {cross}_key_cross_0, {cross}_value_cross_0 {mask})
        {HEAD}"""


def encoder_decoder(is_speech=False, encoder_decodes=True, extra=None, length="1"):
    """`extra` is the decoder's optional input: "encoder_input_ids" or "encoder_hidden_states"."""
    masks = [] if is_speech else ["int32[B, E] encoder_attention_mask"]
    mask = "" if is_speech else ', "", encoder_attention_mask'
    hidden = f"float[B, E, {WIDTH}] encoder_hidden_states"
    source = f"float[B, {WIDTH}, E]" if is_speech else "int32[B, E]"
    inputs, outputs = [f"{source} encoder_input_ids", *masks], _caches("present", "cross")
    embed = "Transpose <perm = [0, 2, 1]> (" if is_speech else "Gather(words, "
    nodes = f"""encoder_hidden_states = {embed}encoder_input_ids)
        by_head = Constant <value_ints = [0, 0, 2, 4]> ()
        split = Reshape(encoder_hidden_states, by_head)
        present_key_cross_0 = Transpose <perm = [0, 2, 1, 3]> (split)
        present_value_cross_0 = Sin(present_key_cross_0)
        """
    if encoder_decodes:
        inputs.append("int32[B, S] decoder_input_ids")
        outputs = [LOGITS, hidden, *_caches("present", "self", "cross")]
        nodes += _decoding("decoder_input_ids", "", "present", mask)
    past = ', "", "", "", past_key_self_0, past_value_self_0'
    decoder = _graph(
        [
            f"int32[B, {length}] input_ids",
            *["int32[B, E] encoder_input_ids"] * (extra == "encoder_input_ids"),
            *masks,
            *[hidden] * (extra == "encoder_hidden_states"),
            *_caches("past", "self", "cross"),
        ],
        [LOGITS, *_caches("present", "self")],
        _decoding("input_ids", past, "past", mask),
    )
    return {
        "encoder": _graph(inputs, outputs, nodes),
        "decoder": decoder,
        "model_type": 2 if is_speech else 1,
        "decoder_start_token_id": START,
    }


COMMON = ["repetition_penalty", "vocab_mask", "prefix_vocab_mask", "attention_mask"]
BEAM_INPUTS = [
    *("num_beams", "num_return_sequences", "length_penalty", *COMMON, "decoder_input_ids"),
    *("logits_processor", "cross_qk_layer_head", "extra_decoding_ids", "temperature"),
]


def search(op_type, attributes, outputs=("sequences",), **given):
    """A model of one search operator, and its feeds. A number becomes a tensor of one element."""
    feeds = {}
    for name, value in given.items():
        x = np.atleast_1d(value)
        feeds[name] = x.astype(np.float32 if x.dtype.kind == "f" else np.int32)
    own = BEAM_INPUTS if "Beam" in op_type else [*COMMON, "presence_mask", "seed"]
    inputs = [name * (name in feeds) for name in ["input_ids", "max_length", "min_length", *own]]
    while not inputs[-1]:
        inputs.pop()
    attributes = {"eos_token_id": END, "pad_token_id": PAD} | attributes
    node = helper.make_node(op_type, inputs, outputs, domain="com.microsoft", **attributes)
    return make_model([node], feeds, filter(None, outputs), WEIGHTS, opset=17), feeds
