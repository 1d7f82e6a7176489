"""Exports, optimizes and quantizes a model, which uses ONNX Runtime's tool packages."""

import sys
from pathlib import Path

from optimum.onnxruntime import (
    AutoOptimizationConfig,
    AutoQuantizationConfig,
    ORTModelForSequenceClassification,
    ORTOptimizer,
    ORTQuantizer,
)
from report import report
from texts import SENTENCES
from transformers import AutoTokenizer

name, folder = sys.argv[1], Path(sys.argv[2])
batch = AutoTokenizer.from_pretrained(name)(SENTENCES, return_tensors="pt", padding=True)
exported = ORTModelForSequenceClassification.from_pretrained(name, export=True)
ORTOptimizer.from_pretrained(exported).optimize(AutoOptimizationConfig.O2(), folder / "optimized")
ORTQuantizer.from_pretrained(exported).quantize(
    AutoQuantizationConfig.avx2(is_static=False), folder / "quantized"
)
models = [exported] + [
    ORTModelForSequenceClassification.from_pretrained(folder / kind, file_name=f"model_{kind}.onnx")
    for kind in ("optimized", "quantized")
]
report([model(**batch).logits.softmax(-1).tolist() for model in models])
