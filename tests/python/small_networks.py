"""Small networks of the common families, with the operators that PyTorch exports for them."""

import numpy as np
from onnx import helper
from support import make_model


class Network:
    def __init__(self, **feeds):
        self.feeds, self.nodes, self.constants = feeds, [], {}
        self.numbers = np.random.default_rng(0)

    def __call__(self, op_type, *inputs, **attributes):
        """Adds a node. An input that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(np.float32(value) if isinstance(value, float) else value)
        return name

    def weights(self, *shape, depth=4):
        return (self.numbers.standard_normal(shape) / np.sqrt(depth)).astype(np.float32)

    def finish(self, output):
        return make_model(self.nodes, self.feeds, [output], self.constants, opset=17), self.feeds

    def conv(self, x, inputs, outputs, size=1, stride=1, group=1):
        kernel = self.weights(outputs, inputs // group, size, size, depth=inputs // group * size**2)
        pads = [size // 2 * (size % 2)] * 4
        return self(
            "Conv", x, kernel, self.weights(outputs), strides=[stride] * 2, pads=pads, group=group
        )

    def dense(self, x, inputs, outputs):
        matmul = self("MatMul", x, self.weights(inputs, outputs, depth=inputs))
        return self("Add", self.weights(outputs), matmul)

    def norm(self, x, width):
        return self("LayerNormalization", x, 1 + self.weights(width), self.weights(width))

    def classify(self, x, channels):
        features = self("Flatten", self("GlobalAveragePool", x))
        return self.finish(
            self("Gemm", features, self.weights(10, channels), self.weights(10), transB=1)
        )

    def attend(self, x, width, mask=None):
        def heads(*order):
            split = self("Reshape", self.dense(x, width, width), [0, 0, 2, width // 2])
            return self("Transpose", split, perm=order)

        scores = self("Div", self("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1)), 4.0)
        weights = self("Softmax", scores if mask is None else self("Add", scores, mask), axis=-1)
        mixed = self("Transpose", self("MatMul", weights, heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
        return self.dense(self("Reshape", mixed, [0, 0, width]), width, width)

    def feed_forward(self, x, width):
        hidden = self.dense(x, width, 4 * width)
        gate = self("Add", self("Erf", self("Div", hidden, 2**0.5)), 1.0)
        return self.dense(self("Mul", self("Mul", hidden, gate), 0.5), 4 * width, width)


def _on_pictures():
    return Network(image=np.random.default_rng(1).uniform(-2, 2, (2, 3, 32, 32)).astype(np.float32))


def resnet():
    n = _on_pictures()
    x = n("Relu", n.conv("image", 3, 16, 7, 2))
    x = n("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for inputs, stride in ((16, 2), (32, 1)):
        y = n("Relu", n.conv(n("Relu", n.conv(x, inputs, 8)), 8, 8, 3, stride))
        skip = x if stride == 1 else n.conv(x, inputs, 32, 1, stride)
        x = n("Relu", n("Add", n.conv(y, 8, 32), skip))
    return n.classify(x, 32)


def mobilenet():
    n = _on_pictures()
    x = n("Clip", n.conv("image", 3, 8, 3, 2), 0.0, 6.0)
    for size, stride in ((3, 2), (5, 1)):
        y = n("HardSwish", n.conv(n("Clip", n.conv(x, 8, 24), 0.0, 6.0), 24, 24, size, stride, 24))
        squeezed = n("Relu", n.conv(n("GlobalAveragePool", y), 24, 6))
        y = n.conv(n("Mul", y, n("Sigmoid", n.conv(squeezed, 6, 24))), 24, 8)
        x = n("Add", x, y) if stride == 1 else y
    return n.classify(x, 8)


def vit():
    n = _on_pictures()
    patches = n(
        "Transpose", n("Reshape", n.conv("image", 3, 32, 8, 8), [0, 32, -1]), perm=[0, 2, 1]
    )
    x = n("Concat", n("Expand", n.weights(1, 1, 32), [2, 1, 1]), patches, axis=1)
    x = n("Add", x, n.weights(1, 17, 32))
    for _ in range(2):
        x = n("Add", x, n.attend(n.norm(x, 32), 32))
        x = n("Add", x, n.feed_forward(n.norm(x, 32), 32))
    return n.finish(n.dense(n("Gather", n.norm(x, 32), 0, axis=1), 32, 10))


def bert():
    tokens = np.random.default_rng(1).integers(0, 50, (2, 11))
    n = Network(tokens=tokens, mask=(np.arange(11) < np.array([[11], [6]])).astype(np.int64))
    kept = n("Cast", n("Unsqueeze", "mask", [1, 2]), to=1)
    mask = n("Mul", n("Sub", 1.0, kept), float(np.finfo(np.float32).min))
    x = n.norm(n("Add", n("Gather", n.weights(50, 32), "tokens"), n.weights(1, 11, 32)), 32)
    for _ in range(2):
        x = n.norm(n("Add", n.attend(x, 32, mask), x), 32)
        x = n.norm(n("Add", n.feed_forward(x, 32), x), 32)
    return n.finish(x)


FAMILIES = {make.__name__: make for make in (resnet, mobilenet, vit, bert)}
