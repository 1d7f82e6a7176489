"""Counts the nodes that `ferrule simplify`, onnxslim and onnxsim leave, and times their commands."""
