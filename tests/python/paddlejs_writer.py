"""Writes small Paddle.js models."""

import json

import numpy as np


def op(kind, inputs, outputs="y", **attrs):
    """A name stands for the slot X or Out, and in a slot for a list of one."""

    def slots(given, usual):
        given = given if isinstance(given, dict) else {usual: given}
        return {slot: [names] if isinstance(names, str) else names for slot, names in given.items()}

    return {
        "type": kind,
        "inputs": slots(inputs, "X"),
        "outputs": slots(outputs, "Out"),
        "attrs": attrs,
    }


def model(ops, shapes, weights=None, feed="x", fetch="y", **extra):
    """`shapes` declares the variables without data, and `weights` those with."""
    variables = [{"name": name, "shape": list(shape)} for name, shape in shapes.items()]
    for name, values in (weights or {}).items():
        data = values.ravel().tolist()
        variables.append({"name": name, "shape": values.shape, "persistable": True, "data": data})
    first = [op("feed", "feed", feed)] if feed else []
    last = [op("fetch", fetch, "fetch")] if fetch else []
    return {"ops": first + ops + last, "vars": variables, **extra}


def take_weights(content):
    """Removes the inline weights, and returns them by name."""
    return {
        variable["name"]: np.array(variable.pop("data"), "<f4")
        for variable in content["vars"]
        if variable.get("persistable")
    }


def write_chunks(content, folder, size, first=1):
    """Moves the weights into files of `size` bytes, and returns their number."""
    stream = b"".join(values.tobytes() for values in take_weights(content).values())
    starts = range(0, len(stream), size)
    for number, start in enumerate(starts, first):
        (folder / f"chunk_{number}.dat").write_bytes(stream[start : start + size])
    return len(starts)


def write(content, folder):
    path = folder / "model.json"
    path.write_text(json.dumps(content, indent=1))
    return path


def sample(*shape):
    return np.random.default_rng([7, *shape]).normal(0, 3, shape).astype(np.float32)
