"""LSTM and GRU."""

import math

import numpy as np


def layer(g, x):
    if x.rank != 3 or not x.fixed(2) or x.is_ever_empty:
        return None
    if g.chance(0.7):
        x = g("Transpose", x, perm=[1, 0, 2])
    op_type, gates, states = g.pick(("LSTM", 4, 2), ("GRU", 3, 1))
    direction = g.pick(None, "reverse", "bidirectional")
    directions, size = 2 if direction == "bidirectional" else 1, g.pick(1, 3, 8, 16, 19, 40)

    def weights(depth):
        bound = math.sqrt(1 / depth)
        return g.weights([directions, gates * size, depth], -bound, bound)

    def lengths(shape):
        return g.numbers.integers(1, x.least(0), shape, np.int32, endpoint=True)

    sequence, *last = g(
        op_type,
        x,
        weights(x.fixed(2)),
        weights(size),
        g.weights([directions, 2 * gates * size]) if g.chance(0.7) else None,
        g.input([x.sizes[1]], lengths) if g.chance(0.3) else None,
        *(
            g.input([directions, x.sizes[1], size]) if g.chance(0.4) else None
            for _ in range(states)
        ),
        outputs=1 + states,
        hidden_size=size,
        direction=direction,
        linear_before_reset=g.pick(0, 1) if op_type == "GRU" else None,
    )
    if g.chance(0.3):
        return g.pick(*last)
    return g("Reshape", g("Transpose", sequence, perm=[2, 0, 1, 3]), [0, 0, directions * size])
