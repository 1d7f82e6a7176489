"""With this file's grandparent on Python's path, `import onnxruntime` gives ferrule.ort."""

import sys

import ferrule.ort

# Its modules too, or importing one by the other name would run it again.
for name, module in list(sys.modules.items()):
    if f"{name}.".startswith("ferrule.ort."):
        sys.modules[name.replace(ferrule.ort.__name__, "onnxruntime", 1)] = module
