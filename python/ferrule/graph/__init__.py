"""Editing ONNX models, with the names that magiconnx uses.

graph = OnnxGraph("model.onnx")
graph.insert_node("Conv_0", graph.add_node("clip", "Relu"))
graph.save("edited.onnx")
"""

from ferrule.graph._graph import OnnxGraph
from ferrule.graph._node import OnnxNode

__all__ = ["OnnxGraph", "OnnxNode"]
