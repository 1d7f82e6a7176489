"""Generating text with a language model. It needs `pip install "ferrule[text]"`.

model = ferrule.text.load("folder")
for token in model.generate("Once upon a time", max_tokens=64):
    print(token.text, end="")
"""

try:
    import jinja2  # noqa: F401
    import tokenizers  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"ferrule.text needs the package {error.name}. Install Ferrule with its extra: "
        'pip install ".[text]"',
        name=error.name,
    ) from None

from ferrule.text._generation import Generation, Token
from ferrule.text._model import Model, load

__all__ = ["Generation", "Model", "Token", "load"]
