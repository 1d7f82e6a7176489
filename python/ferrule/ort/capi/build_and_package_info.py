"""What onnxruntime says of its own build."""

from ferrule.ort._process import VERSION

package_name = "onnxruntime"
__version__ = VERSION
