"""Random valid graphs, on which the engine must agree with the interpreter and ONNX Runtime."""
