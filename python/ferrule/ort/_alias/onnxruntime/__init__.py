"""With the folder `_alias` on Python's path, `import onnxruntime` gives ferrule.ort."""

import sys

import ferrule.ort
from ferrule.ort._installed import ToolFinder, import_tool

sys.meta_path.insert(0, ToolFinder())
vars(ferrule.ort)["__getattr__"] = import_tool

# Submodules are aliased too, or importing one by its other name would execute it again.
for name, module in list(sys.modules.items()):
    if f"{name}.".startswith("ferrule.ort."):
        sys.modules[name.replace(ferrule.ort.__name__, "onnxruntime", 1)] = module
