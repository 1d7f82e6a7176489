"""The part of onnxruntime.transformers that libraries use to run a model."""
