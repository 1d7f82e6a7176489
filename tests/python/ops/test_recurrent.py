"""RNN, GRU and LSTM with every option at once, which ONNX's node tests never have."""

import numpy as np
import pytest
from single_node import Case, ints, normal
from support import run_ort

STEPS, BATCH, INPUTS, SIZE = 5, 4, 19, 17
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LAYERS = [
    ("RNN", {}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("LSTM", {}),
    ("LSTM", {"input_forget": 1}),
]


def operands(op_type, directions):
    width = GATES[op_type] * SIZE
    common = [
        normal(STEPS, BATCH, INPUTS),
        normal(directions, width, INPUTS) / 4,
        normal(directions, width, SIZE) / 4,
        normal(directions, 2 * width) / 4,
        ints(5, 2, 0, 1, dtype=np.int32),
        normal(directions, BATCH, SIZE),
    ]
    extra = [normal(directions, BATCH, SIZE, seed=1), normal(directions, 3 * SIZE)]
    return common + extra if op_type == "LSTM" else common


@pytest.mark.parametrize(("op_type", "options"), LAYERS, ids=str)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("clip", [None, 0.7])
def test_lengths_states_and_layouts(op_type, options, direction, clip):
    inputs = operands(op_type, 2 if direction == "bidirectional" else 1)
    attributes = {"hidden_size": SIZE, "direction": direction, "clip": clip, **options}
    node = Case(op_type, *inputs, outputs=3 if op_type == "LSTM" else 2, **attributes)
    y, *states = run_ort(node.model, node.feeds)
    node.expect([y, *states])

    swapped = [x.swapaxes(0, 1).copy() if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    Case(op_type, *swapped, outputs=len(expected), layout=1, **attributes).expect(expected)


@pytest.mark.parametrize(
    ("names", "alphas", "betas"),
    [
        (
            ["HardSigmoid", "Relu", "Softsign", "Sigmoid", "LeakyRelu", "Elu"],
            [0.3, 0.2, 0.8],
            [0.4],
        ),
        (
            ["sigmoid", "Affine", "ScaledTanh", "Sigmoid", "ThresholdedRelu", "Softplus"],
            [0.5, 1.5, 0.2],
            [0.1, 0.6],
        ),
    ],
)
def test_activations_take_their_parameters_in_order(names, alphas, betas):
    Case(
        "LSTM",
        *operands("LSTM", 2),
        outputs=3,
        hidden_size=SIZE,
        direction="bidirectional",
        activations=names,
        activation_alpha=alphas,
        activation_beta=betas,
    ).expect_ort()


def test_only_the_last_cell_state():
    Case(
        "LSTM", *operands("LSTM", 1)[:3], outputs=[False, False, True], hidden_size=SIZE
    ).expect_ort()
