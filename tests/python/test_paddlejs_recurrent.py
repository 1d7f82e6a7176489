"""The LSTM that Paddle.js's converter unrolls, against a whole LSTM in NumPy."""

import numpy as np
import pytest
from paddlejs_checks import check_model, refusal_of
from paddlejs_writer import model, op, sample

FEATURES, HIDDEN = 5, 3


def lstm_weights(layers):
    """For each layer and direction: the input's and the state's matrix, and their biases."""
    rng = np.random.default_rng(3)
    weights = {}
    for index in range(2 * layers):
        width = FEATURES if index < 2 else 2 * HIDDEN
        shapes = [(4 * HIDDEN, width), (4 * HIDDEN, HIDDEN), (4 * HIDDEN,), (4 * HIDDEN,)]
        for part, shape in enumerate(shapes):
            weights[f"w{index}_{part}"] = np.float32(rng.normal(0, 0.5, shape))
    return weights


def lstm(x, weights, first_hidden, first_cell):
    def sigmoid(values):
        return 1 / (1 + np.exp(-values))

    def one_way(sequence, index):
        from_input, from_state, bias, other_bias = (weights[f"w{index}_{i}"] for i in range(4))
        hidden, cell = first_hidden[index], first_cell[index]
        for step in np.float64(sequence):
            gates = step @ from_input.T + bias + hidden @ from_state.T + other_bias
            write, keep, candidate, show = np.split(gates, 4, -1)
            cell = sigmoid(keep) * cell + sigmoid(write) * np.tanh(candidate)
            hidden = sigmoid(show) * np.tanh(cell)
            yield hidden

    for index in range(0, len(first_hidden), 2):
        forward, backward = list(one_way(x, index)), list(one_way(x[::-1], index + 1))
        x = np.concatenate([forward, backward[::-1]], -1)
    return x


def unrolled(length, layers):
    """The operators and shapes of a bidirectional LSTM from "x", "h" and "c" to "y"."""
    ops, shapes = [], {"x": (length, 1, FEATURES)}

    def add(kind, inputs, name, shape, **attrs):
        ops.append(op(kind, inputs, name, **attrs))
        shapes[name] = shape
        return name

    def one_way(source, index):
        names = [f"w{index}_{part}" for part in range(4)]
        inputs = {"Input": source, "PreState": "h", "WeightList": names}
        shape = (length, 1, 4 * HIDDEN)
        shares = add("rnn_origin", inputs, f"shares{index}", shape, state_axis=index)
        hidden, cell = "h", "c"
        for time in range(length):
            tag, layer = f"{index}_{time}", 0 if time else index
            inputs = {"Input": shares, "PreState": hidden, "WeightList": names[1]}
            attrs = {"input_axis": time, "batch": length, "reverse": index % 2 == 1}
            shape = (1, 1, 4 * HIDDEN)
            gates = add("rnn_matmul", inputs, f"gates{tag}", shape, state_axis=layer, **attrs)
            inputs, attrs = {"X": gates, "Y": cell}, {"state_axis": layer, "hidden_size": HIDDEN}
            cell = add("rnn_cell", inputs, f"cell{tag}", (1, 1, HIDDEN), **attrs)
            hidden = add("rnn_hidden", inputs, f"hidden{tag}", (1, 1, HIDDEN), **attrs)
            yield hidden

    source = "x"
    for layer in range(layers):
        forward, backward = list(one_way(source, 2 * layer)), list(one_way(source, 2 * layer + 1))
        steps = [
            add("concat", list(pair), f"both{layer}_{time}", (1, 1, 2 * HIDDEN), axis=2)
            for time, pair in enumerate(zip(forward, backward[::-1], strict=True))
        ]
        name = "y" if layer == layers - 1 else f"layer{layer}"
        source = add("concat", steps, name, (length, 1, 2 * HIDDEN), axis=0)
    return ops, shapes


def from_zeros(length, layers):
    """As a text recognizer has it: both states start as zeros, shaped after the input."""
    ops, shapes = unrolled(length, layers)
    attrs = {"input_dim_idx": 1, "output_dim_idx": 1, "dtype": 5, "str_value": "0.0", "value": 0}
    for name in "hc":
        shape = [2 * layers, -1, HIDDEN]
        ops.append(op("fill_constant_batch_size_like", {"Input": "x"}, name, shape=shape, **attrs))
        shapes[name] = (2 * layers, 1, HIDDEN)
    return model(ops, shapes, lstm_weights(layers), dataLayout="nchw")


@pytest.mark.parametrize(("length", "layers"), [(1, 1), (4, 1), (25, 2)])
def test_an_lstm_from_zeros(tmp_path, length, layers):
    x, zeros = sample(length, 1, FEATURES), np.zeros((2 * layers, 1, HIDDEN))
    y = lstm(x, lstm_weights(layers), zeros, zeros)
    check_model(tmp_path, from_zeros(length, layers), x, y=y)


def test_each_layers_first_state_counts_in_its_first_step_only(tmp_path):
    x, (hidden, cell) = sample(3, 1, FEATURES), sample(2, 4, 1, HIDDEN)
    weights = lstm_weights(2)
    content = model(*unrolled(3, 2), {**weights, "h": hidden, "c": cell}, dataLayout="nchw")
    check_model(tmp_path, content, x, y=lstm(x, weights, hidden, cell))


@pytest.mark.parametrize(
    ("kind", "part", "change", "cause"),
    [
        ("rnn_origin", "inputs", {"WeightList": ["w0_0"]}, '"WeightList" must name 4 variables'),
        ("rnn_matmul", "attrs", {"input_axis": 2}, '"input_axis" must be an index along the first'),
        ("rnn_matmul", "attrs", {"reverse": True, "batch": 0}, "whose shape is 2x1x12"),
        ("rnn_matmul", "attrs", {"state_axis": 2}, '"state_axis" must be an index along the first'),
        ("rnn_cell", "attrs", {"hidden_size": 2}, '"hidden_size" must be a quarter of the last'),
        ("rnn_hidden", "inputs", {"Y": ["x"]}, '"hidden_size" must be the last size'),
        ("fill_constant_batch_size_like", "attrs", {"output_dim_idx": 3}, 'an index into "shape"'),
    ],
)
def test_a_damaged_lstm_is_refused_by_name(tmp_path, kind, part, change, cause):
    content = from_zeros(2, 1)
    next(each for each in content["ops"] if each["type"] == kind)[part].update(change)
    message = refusal_of(tmp_path, content)
    assert f"the {kind} operator that makes" in message
    assert cause in message
