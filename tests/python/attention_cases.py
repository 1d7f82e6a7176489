"""Random attention nodes, each with the places in its inputs that no query may read."""

import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import helper
from support import make_model

POISONS = (np.nan, np.inf, 1e30, float(np.finfo(np.float32).min), -np.inf, -3e38, -9999.0)


@dataclass
class Masked:
    """`unused` maps the name of an input to a mask of its elements that the output ignores."""

    model: object
    feeds: dict
    unused: dict

    def planted(self, poison):
        feeds = dict(self.feeds)
        for name, places in self.unused.items():
            feeds[name] = filled(feeds[name], places, poison)
        return feeds


def filled(array, places, poison):
    """A copy with `poison` at these places; the type's largest number, if it cannot hold it."""
    largest = float(ml_dtypes.finfo(array.dtype).max)
    result = array.copy()
    result[np.broadcast_to(places, array.shape)] = (
        np.clip(poison, -largest, largest) if np.isfinite(poison) else poison
    )
    return result


class Draw:
    """Random sizes, both smaller and larger than the kernels' tiles, and tensors of those sizes."""

    def __init__(self, seed, dtype, is_small=False):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.dtype = dtype
        self.batch, self.heads = 2, 2
        self.shared_heads = self.pick(1, 2)
        self.size = self.pick(8, 16, 5, 40)
        self.queries = self.pick(1, 1, 3, 2 if is_small else 14)
        self.slots = self.queries + self.pick(2, 9, 33 if is_small else 70)

    def pick(self, *choices):
        return self.random.choice(choices)

    def tensor(self, *shape):
        return self.numbers.standard_normal(shape).astype(self.dtype)

    def tokens(self, count, heads):
        return self.tensor(self.batch, count, heads * self.size)

    def cache(self, slots, heads):
        return self.tensor(self.batch, heads, slots, self.size)

    def lengths(self, least, most):
        return self.numbers.integers(least, most, self.batch, endpoint=True)


def beyond(lengths, slots):
    """Batch x slots: whether each slot is past its sequence's end."""
    return np.arange(slots) >= np.asarray(lengths)[:, None]


def _in_cache(places):
    return places[:, None, :, None]


def _masked(op_type, inputs, unused, opset=21, **attributes):
    domain, _, op_type = op_type.rpartition("::")
    names = [name if x is not None else "" for name, x in inputs.items()]
    feeds = {name: x for name, x in inputs.items() if x is not None}
    node = helper.make_node(op_type, names, ["y"], domain=domain, **attributes)
    return Masked(make_model([node], feeds, ["y"], opset=opset), feeds, unused)


def _softcap(d):
    """A softcap keeps attention from being fused."""
    return d.pick(None, None, 3.0)


def static_cache(d):
    """ONNX's Attention with nonpad_kv_seqlen, which may be 0."""
    lengths = d.lengths(0, d.slots - 1)
    unused = beyond(lengths, d.slots)
    inputs = {
        "q": d.cache(d.queries, d.heads),
        "k": d.cache(d.slots, d.shared_heads),
        "v": d.cache(d.slots, d.shared_heads),
        "mask": d.pick(None, d.tensor(d.batch, 1, d.queries, d.slots)),
        "past_k": None,
        "past_v": None,
        "lengths": lengths,
    }
    places = {"k": _in_cache(unused), "v": _in_cache(unused)}
    if inputs["mask"] is not None:
        places["mask"] = unused[:, None, None, :]
    return _masked("Attention", inputs, places, 24, is_causal=d.pick(0, 1), softcap=_softcap(d))


def masked_past(d):
    """ONNX's Attention on merged heads, with holes in its past that a mask hides."""
    hidden = d.numbers.random((d.batch, d.slots + d.queries)) < 0.4
    hidden[:, 0] = True
    mask = np.broadcast_to(hidden[:, None, None], (d.batch, 1, d.queries, hidden.shape[1]))
    inputs = {
        "q": d.tokens(d.queries, d.heads),
        "k": d.tokens(d.queries, d.shared_heads),
        "v": d.tokens(d.queries, d.shared_heads),
        "mask": d.pick(~mask, np.where(mask, -np.inf, 0.5).astype(d.dtype)),
        "past_k": d.cache(d.slots, d.shared_heads),
        "past_v": d.cache(d.slots, d.shared_heads),
    }
    old, new = _in_cache(hidden[:, : d.slots]), hidden[:, d.slots :, None]
    places = {"past_k": old, "past_v": old, "k": new, "v": new}
    heads = {"q_num_heads": d.heads, "kv_num_heads": d.shared_heads}
    return _masked("Attention", inputs, places, 23, softcap=_softcap(d), **heads)


def causal_tail(d):
    """ONNX's causal Attention with more keys than queries, of which the last are never seen."""
    inputs = {
        "q": d.cache(d.queries, d.heads),
        "k": d.cache(d.slots, d.shared_heads),
        "v": d.cache(d.slots, d.shared_heads),
    }
    unused = _in_cache(beyond([d.queries] * d.batch, d.slots))
    places = {"k": unused, "v": unused}
    return _masked("Attention", inputs, places, 23, is_causal=1, softcap=_softcap(d))


def group_query(d, new_keys=True):
    """A decoding step on a cache with spare slots. The slots before the window are unused too."""
    lengths = d.lengths(d.queries + 1, d.slots - 1)
    count, window = d.queries if new_keys else 0, d.pick(None, 2)
    inputs = {
        "q": d.tokens(d.queries, d.heads),
        "k": d.tokens(count, d.shared_heads),
        "v": d.tokens(count, d.shared_heads),
        "past_k": d.cache(d.slots, d.shared_heads),
        "past_v": d.cache(d.slots, d.shared_heads),
        "last": (lengths - 1).astype(np.int32),
        "total": np.array(lengths.max(), np.int32),
        "cosines": None,
        "sines": None,
        "positions": None,
        "bias": d.pick(None, d.tensor(d.batch, 1, d.queries, lengths.max())),
        "sinks": d.pick(None, None, d.tensor(d.heads)),
    }
    unused = beyond(lengths - count, d.slots)
    if window:
        unused |= ~beyond(lengths - d.queries - window + 1, d.slots)
    places = {"past_k": _in_cache(unused), "past_v": _in_cache(unused)}
    if inputs["bias"] is not None:
        places["bias"] = beyond(lengths, lengths.max())[:, None, None]
    return _masked(
        "com.microsoft::GroupQueryAttention",
        inputs,
        places,
        num_heads=d.heads,
        kv_num_heads=d.shared_heads,
        local_window_size=window,
        softcap=_softcap(d),
    )


def borrowed_cache(d):
    return group_query(d, new_keys=False)


def padded_prompt(d):
    """GroupQueryAttention on first prompts that are padded on the right."""
    lengths = d.lengths(1, d.slots - 1)
    inputs = {
        "q": d.tokens(d.slots, d.heads),
        "k": d.tokens(d.slots, d.shared_heads),
        "v": d.tokens(d.slots, d.shared_heads),
        "past_k": None,
        "past_v": None,
        "last": (lengths - 1).astype(np.int32),
        "total": np.array(d.slots, np.int32),
    }
    places = dict.fromkeys("kv", beyond(lengths, d.slots)[:, :, None])
    heads = {"num_heads": d.heads, "kv_num_heads": d.shared_heads}
    return _masked("com.microsoft::GroupQueryAttention", inputs, places, **heads)


def multi_head(d):
    """MultiHeadAttention over padded keys, whose mask gives lengths or flags."""
    lengths = d.lengths(1, d.slots - 1)
    unused = beyond(lengths, d.slots)
    inputs = {
        "q": d.tokens(d.queries, d.heads),
        "k": d.tokens(d.slots, d.heads),
        "v": d.tokens(d.slots, d.heads),
        "bias": None,
        "mask": d.pick(lengths, ~unused).astype(np.int32),
    }
    places = dict.fromkeys("kv", unused[:, :, None])
    return _masked("com.microsoft::MultiHeadAttention", inputs, places, num_heads=d.heads)


def projected(d):
    """com.microsoft's Attention after a past that is padded on the left."""
    kept = beyond(d.lengths(1, d.slots), d.slots + d.queries)
    width = d.heads * d.size
    inputs = {
        "x": d.tensor(d.batch, d.queries, 8),
        "weights": d.tensor(8, 3 * width) / d.dtype(3),
        "bias": d.tensor(3 * width),
        "mask": kept.astype(np.int32),
        "past": d.tensor(2, d.batch, d.heads, d.slots, d.size),
    }
    places = {"past": _in_cache(~kept[:, : d.slots])}
    attributes = {"num_heads": d.heads, "unidirectional": d.pick(0, 1)}
    return _masked("com.microsoft::Attention", inputs, places, **attributes)


KINDS = (
    static_cache,
    masked_past,
    causal_tail,
    group_query,
    borrowed_cache,
    padded_prompt,
    multi_head,
    projected,
)
