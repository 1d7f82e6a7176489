"""One tiny language model in each form that exporters write, with its right answers."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from support import IR_VERSION

VOCABULARY, WIDTH, HEADS, SHARED, SIZE, LAYERS, CONTEXT = 259, 32, 4, 2, 8, 2, 400
START, END, TURN = 256, 257, 258
SPECIAL = {"<s>": START, "</s>": END, "<turn>": TURN}
# A model of the kind "switching" or "blending" takes other position embeddings beyond this length.
SWITCH = 20
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}:{{ m.content }}<turn>{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
DECODER_KINDS = ("group_query", "attention", "concat", "merged", "split", "uncached")
BUILDER_KINDS = ("group_query", "sliding", "rotary")
FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64


def _weights():
    random = np.random.default_rng(3)
    shapes = {"tokens": (VOCABULARY, WIDTH), "head": (WIDTH, VOCABULARY)}
    shapes |= {"positions": (CONTEXT, WIDTH), "far_positions": (CONTEXT, WIDTH)}
    shapes |= {"cosines": (CONTEXT, SIZE // 2), "sines": (CONTEXT, SIZE // 2)}
    for layer in [*range(LAYERS), "cross"]:
        for name in "qkvo":
            shapes[f"{name}{layer}"] = (WIDTH, SHARED * SIZE if name in "kv" else WIDTH)
    return {
        name: (random.standard_normal(shape) * (0.3 if shape[0] == WIDTH else 1)).astype(np.float32)
        for name, shape in shapes.items()
    }


WEIGHTS = _weights()


def logits_of(ids, kind="concat", source=None):
    """In float64, with no cache."""
    w = {name: value.astype(np.float64) for name, value in WEIGHTS.items()}
    table = (
        "far_positions" if kind in ("switching", "blending") and len(ids) > SWITCH else "positions"
    )
    x = w["tokens"][ids] + (0 if kind == "rotary" else w[table][: len(ids)])
    if kind == "recurrent":
        x = x + np.sin(np.cumsum(x, 0))

    def rotated(heads):
        cosines, sines = (w[name][: len(ids), None] for name in ("cosines", "sines"))
        a, b = np.split(heads, 2, -1)
        return np.concatenate([a * cosines - b * sines, a * sines + b * cosines], -1)

    def attend(layer, memory, is_causal):
        q = (x @ w[f"q{layer}"]).reshape(len(x), HEADS, SIZE)
        k, v = (
            (memory @ w[f"{name}{layer}"]).reshape(-1, SHARED, SIZE).repeat(HEADS // SHARED, 1)
            for name in "kv"
        )
        if kind == "rotary":
            q, k = rotated(q), rotated(k)
        scores = np.einsum("qhd,khd->hqk", q, k) / np.sqrt(SIZE)
        if is_causal:
            ahead = np.arange(len(x)) - np.arange(len(x))[:, None]
            is_seen = (ahead <= 0) & (ahead > -5 if kind == "sliding" else True)
            scores = np.where(is_seen, scores, -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        return np.tanh(np.einsum("hqk,khd->qhd", weights, v).reshape(-1, WIDTH) @ w[f"o{layer}"])

    for layer in range(LAYERS):
        x = x + attend(layer, x, True)
    if source is not None:
        x = x + attend("cross", w["tokens"][source], False)
    return x @ w["head"]


def greedy(prompt, count, kind="concat", source=None):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(logits_of(ids, kind, source)[-1].argmax()))
    return ids[len(prompt) :]


def assert_continues_a_batch(model):
    prompts = [[5, 80, 33], list(range(40, 56))]
    tokens = list(model.generate_batch(prompts, max_tokens=4, ignore_eos=True))
    for number, prompt in enumerate(prompts):
        assert [token.id for token in tokens if token.sequence == number] == greedy(prompt, 4)


class _Writer:
    """The nodes of one pass, with a past or without."""

    def __init__(self, kind, has_past, has_encoder):
        self.kind, self.has_past, self.has_encoder = kind, has_past, has_encoder
        self.nodes, self.outputs = [], []
        self.prefix = "later" if has_past else "first"

    def __call__(self, op_type, *inputs, count=1, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [f"{self.prefix}{len(self.nodes)}_{i}" for i in range(count)]
        domain, _, op_type = op_type.rpartition("::")
        self.nodes.append(helper.make_node(op_type, names, outputs, domain=domain, **attributes))
        return outputs if count > 1 else outputs[0]

    def constant(self, value):
        value = np.array(value, np.float32 if isinstance(value, float) else np.int64)
        return self("Constant", value=numpy_helper.from_array(value))

    def give(self, name, value):
        self.outputs.append(name)
        maker = self.nodes[-1]
        if maker.op_type == "GroupQueryAttention":
            maker.output[list(maker.output).index(value)] = name
        else:
            self.nodes.append(helper.make_node("Identity", [value], [name]))

    def by_head(self, x, heads):
        return self("Transpose", self("Reshape", x, [0, 0, heads, SIZE]), perm=[0, 2, 1, 3])

    def repeated(self, x):
        group = self("Expand", self("Unsqueeze", x, [2]), [1, 1, HEADS // SHARED, 1, 1])
        batch, length = self("Shape", x, end=1), self("Shape", x, start=2)
        return self("Reshape", group, self("Concat", batch, [HEADS], length, axis=0), allowzero=1)

    def plain_attention(self, q, keys, values, allowed):
        keys = self("Transpose", self.repeated(keys), perm=[0, 1, 3, 2])
        scores = self("Mul", self("MatMul", self.by_head(q, HEADS), keys), SIZE**-0.5)
        weights = self("Softmax", self("Add", scores, self("Where", allowed, 0.0, -3e38)))
        y = self("MatMul", weights, self.repeated(values))
        return self("Reshape", self("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def unpadded(self, mask):
        return self("Unsqueeze", self("Cast", mask, to=TensorProto.BOOL), [1, 2])

    def self_attention(self, q, k, v, past, total):
        """The result, and the present keys and values."""
        if self.kind in BUILDER_KINDS:
            last = self("Sub", self("ReduceSum", "attention_mask", [1], keepdims=0), 1)
            lengths = (self("Cast", each, to=TensorProto.INT32) for each in (last, total))
            options = {"num_heads": HEADS, "kv_num_heads": SHARED, "count": 3}
            if self.kind == "sliding":
                options |= {"local_window_size": 5, "sliding_window_cache": 1}
            inputs = [q, k, v, *past, *lengths]
            if self.kind == "rotary":
                inputs += ["cosines", "sines"]
                options["do_rotary"] = 1
            return self("com.microsoft::GroupQueryAttention", *inputs, **options)
        allowed = self.unpadded("attention_mask")
        if self.kind == "attention":
            options = {"q_num_heads": HEADS, "kv_num_heads": SHARED, "is_causal": 1, "count": 3}
            return self("Attention", q, k, v, allowed, *past, **options)
        k, v = (self.by_head(x, SHARED) for x in (k, v))
        if self.has_past:
            k, v = (self("Concat", *pair, axis=-2) for pair in zip(past, (k, v), strict=True))
        # A second pass was traced for one token, and so has no causal mask.
        if not (self.has_past and self.kind in ("merged", "split")):
            start = self("Sub", total, self("Gather", self("Shape", "input_ids"), 1))
            queries = self("Unsqueeze", self("Range", start, total, 1), [1])
            allowed = self("And", allowed, self("LessOrEqual", self("Range", 0, total, 1), queries))
        return self.plain_attention(q, k, v, allowed), k, v

    def embed(self, total):
        if self.kind == "rotary":
            return self("Gather", "tokens", "input_ids")
        table = "positions"
        if self.kind == "switching":
            branches = {
                f"{side}_branch": _graph([helper.make_node("Identity", [name], [side])], [], [side])
                for side, name in (("then", "far_positions"), ("else", "positions"))
            }
            table = self("If", self("Greater", total, SWITCH), **branches)
        if self.kind == "blending":
            is_far = self("GreaterOrEqual", self("ReduceMax", "position_ids", keepdims=0), SWITCH)
            table = self("Where", is_far, "far_positions", "positions")
        x = self(
            "Add", self("Gather", "tokens", "input_ids"), self("Gather", table, "position_ids")
        )
        if self.kind == "recurrent":
            sums = self("Add", self("CumSum", x, 1), "past.sum")
            self.give("present.sum", self("Slice", sums, [-1], [CONTEXT], [1]))
            x = self("Add", x, self("Sin", sums))
        return x

    def write(self):
        total = self("Gather", self("Shape", "attention_mask"), 1)
        x = self.embed(total)
        for layer in range(LAYERS):
            names = [f"{layer}.{part}" for part in ("key", "value")]
            projected = (self("MatMul", x, f"{name}{layer}") for name in "qkv")
            past = [f"past_key_values.{name}" for name in names]
            y, *presents = self.self_attention(*projected, past, total)
            for name, present in zip(names, presents, strict=True):
                if self.kind != "uncached":
                    self.give(f"present.{name}", present)
            x = self("Add", x, self("Tanh", self("MatMul", y, f"o{layer}")))
        if self.has_encoder:
            x = self("Add", x, self("Tanh", self("MatMul", self.cross_attention(x), "ocross")))
        if self.kind == "quantized":
            x = self("DequantizeLinear", *self("DynamicQuantizeLinear", x, count=3))
        self.give("logits", self("MatMul", x, "head"))
        return self

    def cross_attention(self, x):
        memory = []
        for part in ("key", "value"):
            if self.has_past:
                memory.append(f"past_key_values.0.encoder.{part}")
            else:
                projected = self("MatMul", "encoder_hidden_states", f"{part[0]}cross")
                memory.append(self.by_head(projected, SHARED))
            # The second branch of a merged decoder gives empty tensors for these.
            if not self.has_past or self.kind == "merged":
                empty = self("ConstantOfShape", [0, SHARED, 1, SIZE])
                self.give(f"present.0.encoder.{part}", empty if self.has_past else memory[-1])
        allowed = self.unpadded("encoder_attention_mask")
        return self.plain_attention(self("MatMul", x, "qcross"), *memory, allowed)


def _graph(nodes, inputs, outputs, weights=()):
    return helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(WEIGHTS[name], name) for name in weights],
    )


def _model(nodes, inputs, outputs):
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    graph = _graph(nodes, inputs, outputs, WEIGHTS)
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def _inputs(kind, has_past, has_encoder):
    inputs = [(name, INT, ["batch", "tokens"]) for name in ("input_ids", "position_ids")]
    if kind == "rotary":
        inputs.pop()
    inputs.append(("attention_mask", INT, ["batch", "total"]))
    caches = dict.fromkeys(range(LAYERS), "past_length")
    if has_encoder:
        caches["0.encoder"] = "encoder_sequence"
        inputs.append(("encoder_attention_mask", INT, ["batch", "encoder_sequence"]))
        inputs.append(("encoder_hidden_states", FLOAT, ["batch", "encoder_sequence", WIDTH]))
    # The builder leaves the size of a head free.
    size = "kv_cache_dim" if kind == "group_query" else SIZE
    for layer, length in caches.items() if has_past else ():
        shape = ["batch", SHARED, length, size]
        inputs += [(f"past_key_values.{layer}.{part}", FLOAT, shape) for part in ("key", "value")]
    if kind == "recurrent":
        inputs.append(("past.sum", FLOAT, ["batch", 1, WIDTH]))
    return inputs


def decoder(kind, has_past=True, has_encoder=False):
    inputs = _inputs(kind, has_past, has_encoder)
    later = _Writer(kind, has_past, has_encoder).write()
    if kind != "merged":
        return _model(later.nodes, inputs, later.outputs)
    branches = {}
    for side, own in (("then", later), ("else", _Writer(kind, False, has_encoder).write())):
        for node in own.nodes:
            node.output[0] = (
                side + node.output[0] if node.output[0] in own.outputs else node.output[0]
            )
        branches[f"{side}_branch"] = _graph(own.nodes, [], [side + name for name in own.outputs])
    node = helper.make_node("If", ["use_cache_branch"], later.outputs, **branches)
    return _model([node], [*inputs, ("use_cache_branch", TensorProto.BOOL, [1])], later.outputs)


def _tokenizer():
    """A token for each byte, spelt as in GPT-2, so that most characters take several."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in visible]
    letters = {chr(byte): byte for byte in visible}
    letters |= {chr(256 + index): byte for index, byte in enumerate(others)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [
            {"id": token, "content": text, "special": True, **flags}
            for text, token in SPECIAL.items()
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": letters | SPECIAL, "merges": []},
    }


def write_folder(folder, kind, has_encoder=False):
    """As onnxruntime-genai's builder would for GroupQueryAttention, and else as optimum would."""
    folder.mkdir(parents=True, exist_ok=True)
    stem = {"merged": "decoder_model_merged", "split": "decoder_with_past_model"}.get(kind, "model")
    onnx.save(decoder(kind, kind != "uncached", has_encoder), folder / f"{stem}.onnx")
    if kind == "split":
        onnx.save(decoder(kind, False, has_encoder), folder / "decoder_model.onnx")
    if has_encoder:
        nodes = [helper.make_node("Gather", ["tokens", "input_ids"], ["last_hidden_state"])]
        inputs = [(name, INT, ["batch", "length"]) for name in ("input_ids", "attention_mask")]
        onnx.save(_model(nodes, inputs, ["last_hidden_state"]), folder / "encoder_model.onnx")
    files = {
        "tokenizer.json": _tokenizer(),
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": {"content": "<turn>"}},
    }
    tokens = {"eos_token_id": END, "bos_token_id": START}
    if kind in BUILDER_KINDS:
        model = {"context_length": CONTEXT, "decoder": {"filename": "model.onnx"}}
        files["genai_config.json"] = {"model": model | tokens}
    else:
        files["config.json"] = {"n_positions": CONTEXT, "is_encoder_decoder": has_encoder} | tokens
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder
