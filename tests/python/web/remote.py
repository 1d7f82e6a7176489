"""An engine in a page of Chromium, which takes and gives NumPy's arrays."""

import base64
import json
from types import SimpleNamespace

import ml_dtypes  # noqa: F401 - It teaches NumPy the names of its types.
import numpy as np

BRIDGE = """async () => {
  window.ferrule = await import("/ferrule/ferrule.js");
  const { arrayOf } = await import("/ferrule/tensors.js");
  window.decode = (text) => JSON.parse(text, (_, value) => value?.base64 === undefined ? value : {
    type: value.type, shape: value.shape,
    data: new (arrayOf(value.type))(Uint8Array.fromBase64(value.base64).buffer),
  });
  window.encode = (value) => JSON.stringify(value, (_, part) => !ArrayBuffer.isView(part?.data)
    ? part
    : { type: part.type, shape: part.shape, base64: new Uint8Array(part.data.buffer).toBase64() });
}"""


def to_page(value):
    if value is None:
        return None
    if isinstance(value, list):
        return [to_page(item) for item in value]
    if isinstance(value, dict):
        return {"keys": to_page(np.array([*value])), "values": to_page(np.array([*value.values()]))}
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        texts = [text.decode() if isinstance(text, bytes) else text for text in array.ravel()]
        return {"type": "string", "shape": array.shape, "data": texts}
    content = base64.b64encode(array.tobytes()).decode()
    return {"type": array.dtype.name, "shape": array.shape, "base64": content}


def from_page(value):
    if value is None:
        return None
    if isinstance(value, list):
        return [from_page(item) for item in value]
    if "keys" in value:
        return dict(zip(*(from_page(value[part]).tolist() for part in value), strict=True))
    if value["type"] == "string":
        return np.array(value["data"], object).reshape(value["shape"])
    return np.frombuffer(base64.b64decode(value["base64"]), value["type"]).reshape(value["shape"])


def open_page(browser, site):
    """A page with the globals `ferrule`, `encode` and `decode`."""
    page = browser.new_page()
    page.goto(site.url)
    page.evaluate(BRIDGE)
    return page


class RemoteEngine:
    """Loads the page's global `engine` from a URL or from bytes."""

    def __init__(self, page, source, **options):
        self.page = page
        if isinstance(source, bytes):
            source = to_page(np.frombuffer(source, np.uint8))
        inputs, outputs, self.threads, self.notices = page.evaluate(
            """async ([text, options]) => {
              window.engine?.dispose();
              const [source, notices] = [decode(text), []];
              const onNotice = (text) => notices.push(text);
              window.engine = await ferrule.load(source.data ?? source, { ...options, onNotice });
              return [engine.inputs, engine.outputs, engine.threads, notices];
            }""",
            [json.dumps(source), options],
        )
        self.inputs = [SimpleNamespace(**each) for each in inputs]
        self.outputs = [SimpleNamespace(**each) for each in outputs]

    def run(self, feeds):
        text = json.dumps({name: to_page(value) for name, value in feeds.items()})
        results = self.page.evaluate("async (text) => encode(await engine.run(decode(text)))", text)
        return {name: from_page(value) for name, value in json.loads(results).items()}
