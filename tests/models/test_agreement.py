"""How well int8 agrees with float32 on trained models, beside ONNX Runtime's quantizer.

Both calibrate on the same samples, and are judged on others. `pytest -s` shows the figures.
"""

import itertools

import cv2
import numpy as np
import onnx
import onnxruntime
from comparison import exported
from huggingface_hub import hf_hub_download
from locations import SHARED, lacking
from onnxruntime import quantization
from onnxruntime.quantization import CalibrationMethod, QuantType
from tokenizers import Tokenizer

import ferrule

MINILM = "Xenova/all-MiniLM-L6-v2"


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def run_by_ort(path):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda sample: session.run(None, sample)[0]


def run_by_ferrule(path, samples):
    engine = ferrule.build(path, precision="int8", calibrate=samples)
    assert not engine.report.wide_layers
    assert engine.report.measurement.narrow_share > 0.9
    return lambda sample: next(iter(engine.run(sample).values()))


def quantize_static(path, result, samples, method, **options):
    quantization.quantize_static(
        path,
        result,
        Reader(samples),
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
        calibrate_method=method,
        **options,
    )
    return run_by_ort(result)


def check_agreement(exact, ours, theirs, samples, summary=np.ravel):
    """Ferrule's mean and worst errors must be no larger than the least of ONNX Runtime's."""
    expected = np.array([summary(exact(sample)) for sample in samples])
    scores = {}
    for name, run in {"Ferrule": ours, **theirs}.items():
        found = np.array([summary(run(sample)) for sample in samples])
        errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
        scores[name] = errors.mean(), errors.max()
        print(f"{name:24} mean error {errors.mean():.4f}, worst {errors.max():.4f}")
    assert np.all(scores.pop("Ferrule") <= np.min(list(scores.values()), axis=0))


def crops(names, count, seed):
    """Seeded crops of pictures, as ImageNet's models take them."""
    numbers = np.random.default_rng(seed)
    pictures = [cv2.imread(str(SHARED / "media" / name))[..., ::-1] for name in names]
    for picture in itertools.islice(itertools.cycle(pictures), count):
        side = int(min(picture.shape[:2]) * numbers.uniform(0.4, 1))
        top, left = (numbers.integers(size - side + 1) for size in picture.shape[:2])
        part = cv2.resize(picture[top : top + side, left : left + side], (224, 224))
        x = (part[:, :: numbers.choice([1, -1])] / 255 - [0.485, 0.456, 0.406]) / [
            0.229,
            0.224,
            0.225,
        ]
        yield {"image": np.ascontiguousarray(x.transpose(2, 0, 1)[None], np.float32)}


def test_resnet50_logits(tmp_path):
    if not SHARED.is_dir():
        lacking(f"no test data at {SHARED}")
    path = exported("resnet50_trained.torchscript")
    samples = list(crops(["astronaut.png", "coffee.png", "highway.jpg"], 32, seed=0))
    others = list(crops(["cat.png", "cameraman.png"], 32, seed=1))
    prepared = tmp_path / "prepared.onnx"
    quantization.quant_pre_process(path, prepared, skip_symbolic_shape=True)
    theirs = {
        f"ONNX Runtime {method.name}": quantize_static(
            prepared, tmp_path / f"{method.name}.onnx", samples, method
        )
        for method in (CalibrationMethod.MinMax, CalibrationMethod.Percentile)
    }
    check_agreement(run_by_ort(path), run_by_ferrule(path, samples), theirs, others)


def sentences(subjects, deeds, circumstances):
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.padding = None
    tokenizer = tokenizer.compile()
    for parts in itertools.product(subjects, deeds, circumstances):
        ids = np.array([tokenizer.encode(" ".join(parts)).ids])
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def test_minilm_embeddings(tmp_path):
    path = hf_hub_download(MINILM, "onnx/model.onnx")
    samples = list(
        sentences(
            ["The committee", "My neighbour's dog", "A tired engineer", "Nobody in Lisbon"],
            ["rejected the new budget", "found 12 coins in the garden", "slept"],
            ["yesterday.", "because the storm had cut the power again!", "- or so they say?"],
        )
    )
    others = list(
        sentences(
            ["Two children", "The central bank", "Her favourite violinist", "An old fishing boat"],
            ["crossed the frozen lake", "raised interest rates by 0.5%", "was never seen again"],
            ["at dawn.", "while the whole town watched on television.", "in March, didn't it?"],
        )
    )
    quantization.quantize_dynamic(
        path, tmp_path / "dynamic.onnx", per_channel=True, op_types_to_quantize=["MatMul"]
    )
    # Per-channel scales need opset 13. As in Ferrule, only MatMuls with weights are quantized.
    newer = onnx.version_converter.convert_version(onnx.load(path), 13)
    weights = {each.name for each in newer.graph.initializer}
    layers = [n.name for n in newer.graph.node if n.op_type == "MatMul" and n.input[1] in weights]
    onnx.save(newer, tmp_path / "newer.onnx")
    theirs = {
        "ONNX Runtime dynamic": run_by_ort(tmp_path / "dynamic.onnx"),
        "ONNX Runtime static": quantize_static(
            tmp_path / "newer.onnx",
            tmp_path / "static.onnx",
            samples,
            CalibrationMethod.MinMax,
            nodes_to_quantize=layers,
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        ),
    }
    check_agreement(
        run_by_ort(path),
        run_by_ferrule(path, samples),
        theirs,
        others,
        summary=lambda tokens: tokens[0].mean(axis=0),
    )
