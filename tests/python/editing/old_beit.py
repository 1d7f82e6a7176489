"""BEiT as older PyTorch exported it, and the same in NumPy."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from scipy.special import erf

TOKENS, WIDTH, HEADS, HEAD, HIDDEN, CLASSES, PATCH = 197, 768, 12, 64, 96, 10, 16
LAYERS = 2


def make_weights():
    numbers = np.random.default_rng(0)
    shapes = {"patch": (WIDTH, 3, PATCH, PATCH), "class": (1, 1, WIDTH), "head": (CLASSES, WIDTH)}
    for n in range(LAYERS):
        shapes |= {f"qkv{n}": (WIDTH, 3 * WIDTH), f"out{n}": (WIDTH, WIDTH)}
        shapes |= {f"up{n}": (WIDTH, HIDDEN), f"down{n}": (HIDDEN, WIDTH)}
        shapes |= {f"shift{n}": (WIDTH,), f"position{n}": (1, HEADS, TOKENS, TOKENS)}
    scale = {"position": 1.0, "shift": 0.5, "class": 0.5}
    return {
        name: numbers.normal(0, scale.get(name.rstrip("01"), 0.04), shape).astype(np.float32)
        for name, shape in shapes.items()
    }


class Tracer:
    """Numbers tensors and nodes as that exporter did."""

    def __init__(self):
        self.nodes = []

    def __call__(self, op_type, *inputs, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        count = len(self.nodes)
        name, output = f"{op_type}_{count}", str(200 + count)
        self.nodes.append(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output

    def constant(self, value):
        return self("Constant", value=numpy_helper.from_array(np.array(value)))

    def norm(self, x):
        centred = self("Sub", x, self("ReduceMean", x, axes=[-1]))
        variance = self("ReduceMean", self("Pow", centred, np.float32(2)), axes=[-1])
        return self("Div", centred, self("Sqrt", self("Add", variance, np.float32(1e-6))))


def make_model(weights, batch=1):
    op = Tracer()
    x = op("Conv", "image", "patch", kernel_shape=[PATCH] * 2, strides=[PATCH] * 2)
    x = op("Transpose", op("Reshape", x, [batch, WIDTH, TOKENS - 1]), perm=[0, 2, 1])
    x = op("Concat", op("Expand", "class", [batch, 1, WIDTH]), x, axis=1)
    for n in range(LAYERS):
        qkv = op("MatMul", op("Add", op.norm(x), f"shift{n}"), f"qkv{n}")
        qkv = op("Reshape", qkv, [batch, TOKENS, 3, HEADS, -1])
        qkv = op("Transpose", qkv, perm=[2, 0, 3, 1, 4])
        q, k, v = (op("Gather", qkv, part, axis=0) for part in range(3))
        q = op("Mul", q, np.float32(HEAD**-0.5))
        scores = op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2]))
        mixed = op("MatMul", op("Softmax", op("Add", scores, f"position{n}"), axis=3), v)
        mixed = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [batch, TOKENS, -1])
        x = op("Add", x, op("MatMul", mixed, f"out{n}"))
        h = op("MatMul", op.norm(x), f"up{n}")
        gate = op("Add", op("Erf", op("Div", h, np.float32(2**0.5))), np.float32(1))
        h = op("Mul", op("Mul", h, gate), np.float32(0.5))
        x = op("Add", x, op("MatMul", h, f"down{n}"))
    patches = op("Slice", x, [1], [2**63 - 1], [1], [1])
    logits = op("Gemm", op.norm(op("ReduceMean", patches, axes=[1], keepdims=0)), "head", transB=1)
    graph = helper.make_graph(
        op.nodes,
        "torch-jit-export",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, 224, 224])],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [batch, CLASSES])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)


def norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)


def compute(weights, image, zeros=0):
    """With `zeros` more tokens that start as zeros, have zeros for keys, and are not masked."""
    w = {name: array.astype(np.float64) for name, array in weights.items()}
    batch, side = len(image), 224 // PATCH
    patches = image.reshape(batch, 3, side, PATCH, side, PATCH).transpose(0, 2, 4, 1, 3, 5)
    x = patches.reshape(batch, TOKENS - 1, -1) @ w["patch"].reshape(WIDTH, -1).T
    x = np.concatenate([w["class"].repeat(batch, 0), x, np.zeros((batch, zeros, WIDTH))], 1)
    for n in range(LAYERS):
        qkv = (norm(x) + w[f"shift{n}"]) @ w[f"qkv{n}"]
        q, k, v = qkv.reshape(batch, -1, 3, HEADS, HEAD).transpose(2, 0, 3, 1, 4)
        k[:, :, TOKENS:] = 0
        bias = np.pad(w[f"position{n}"], [(0, 0), (0, 0), (0, zeros), (0, zeros)])
        shares = np.exp(q @ k.swapaxes(2, 3) * HEAD**-0.5 + bias)
        mixed = shares / shares.sum(-1, keepdims=True) @ v
        x = x + mixed.transpose(0, 2, 1, 3).reshape(x.shape) @ w[f"out{n}"]
        h = norm(x) @ w[f"up{n}"]
        x = x + h * (erf(h / 2**0.5) + 1) / 2 @ w[f"down{n}"]
    return (norm(x[:, 1:].mean(1)) @ w["head"].T).astype(np.float32)
