"""What the JavaScript API says of an address, which may hold a secret."""

import json

import onnx
import pytest
from support import parse

SECRET = "hunter2"
# What each call throws or reports, by its name. Every address is the test's own server.
SCRIPT = """async (load, host) => {
  const said = {};
  const model = `http://${host}/hunter2/model.onnx`;
  const options = { threads: 1 };
  const calls = {
    folder: () => load(`http://${host}/hunter2/no.onnx?jwt=hunter2#hunter2`, options),
    "last part": () => load(`http://${host}/download/hunter2`, options),
    parameter: () => load(`http://${host}/no.onnx;key=hunter2`, options),
    content: () => load(`http://${host}/hunter2/ferrule.wasm`, options),
    password: () => load(`http://me:hunter2@${host}/no.onnx`, options),
    "user name": () => load(`http://hunter2@${host}/no.onnx`, options),
    scheme: () => load(`store://me:hunter2@${host}/no.onnx`, options),
    malformed: () => load(`http://me:hunter2@${host}:x/no.onnx`, options),
    header: () => load(model, { ...options, request: { headers: { key: "hunter2\\nx" } } }),
    module: () => load(model, { ...options, wasmFolder: `http://${host}/hunter2` }),
    options: () => load(model, model),
    source: () => load([model], options),
    picture: async () => (await load(model, options)).preprocess(model),
    progress: () => load(model, { ...options, onProgress: ({ file }) => (said.progress ??= file) }),
  };
  for (const [name, call] of Object.entries(calls)) {
    await call().catch((error) => (said[name] = error.message));
  }
  return said;
}"""


@pytest.fixture(scope="module")
def host(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    onnx.save(parse("g (float[2] x) => (y) { y = Neg(x) }"), folder / "model.onnx")
    (folder / "ferrule.wasm").write_text("neither a module nor a model")
    site.mount(SECRET, folder)
    return site.url.removeprefix("http://")


def check(said, host):
    assert {name: text for name, text in said.items() if SECRET in text} == {}
    expected = {
        "folder": f"http://{host}/.../no.onnx: the server answered 404",
        "last part": f"http://{host}/...: the server answered 404",
        "parameter": f"http://{host}/...: the server answered 404",
        "content": f"http://{host}/.../ferrule.wasm",
        "password": f"http://{host}/no.onnx: its address holds a user name or a password",
        "user name": "request.headers",
        "scheme": f"store://{host}/no.onnx",
        "malformed": "not a valid URL",
        "header": "Check its headers",
        "module": f"http://{host}/.../ferrule.wasm does not compile",
        "options": "cannot be a string",
        "source": "not [object Array]",
        "picture": "a string is not a picture",
        "progress": f"http://{host}/.../model.onnx",
    }
    for name, words in expected.items():
        assert words in said[name], name


def test_a_page_is_told_only_the_host_and_the_files_name(page, host):
    script = f"async (host) => ({SCRIPT})((await import('/ferrule/ferrule.js')).load, host)"
    check(page.evaluate(script, host), host)


def test_node_is_told_only_the_host_and_the_files_name(node, host):
    script = f"""import {{ load }} from "ferrule";
      console.log(JSON.stringify(await ({SCRIPT})(load, process.argv[2])));"""
    check(json.loads(node(script, host)), host)
