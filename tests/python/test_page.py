"""The page of `ferrule inspect --html`, in Chromium."""

import itertools
import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper
from playwright.sync_api import expect
from support import make_model, parse

# Nodes without names go by those of their outputs. CumSum has no fast kernel.
DENSE = parse("""
    dense (float[batch, 3] x) => (float[batch, 4] y)
    <float[4, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, float[4] bias = {-10, 1, 2, 3}> {
        turned = Transpose<perm = [1, 0]>(w)
        product = MatMul(x, turned)
        sum = Add(product, bias)
        positive = Relu(sum)
        same = Identity(positive)
        axis = Constant<value_int = 1>()
        running = CumSum(same, axis)
        y = Unsqueeze(running, zero)
        zero = Constant<value_ints = [0]>()
        spare = Neg(x)
    }""")
LOOP = parse("""
    repeat (int64 count, float[2] x) => (float[2] y) {
        y = Loop(count, "", x) <body = turn (int64 i, bool go, float[2] a) => (bool on, b) {
            on = Identity(go)
            doubled = Add(a, x)
            b = Tanh(doubled)
        }>
    }""")
MARKUP = [
    "</script><script>window.ran = 1</script>",
    "<img src=http://localhost/x onerror='window.ran = 1'>",
    "<!--<script>",
    "a\u2028b\u2029 \"'\\ &amp; ]]> @DATA@",
]


@pytest.fixture
def run(cli, tmp_path):
    def run(*arguments, status=0):
        done = subprocess.run(
            [cli, *arguments], cwd=tmp_path, capture_output=True, timeout=600, check=False
        )
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).decode()

    return run


@pytest.fixture
def show(browser, run, tmp_path):
    """Opens the page of a model, its bytes or a file. No page may log or request anything."""
    context = browser.new_context(viewport={"width": 1200, "height": 1000}, offline=True)
    context.set_default_timeout(20_000)
    url = (tmp_path / "page.html").as_uri()
    events = []
    context.on("request", lambda request: request.url == url or events.append(request.url))
    context.on("console", lambda message: events.append(message.text))
    context.on("weberror", lambda error: events.append(str(error.error)))

    def show(model, *flags):
        if not isinstance(model, str):
            content = model if isinstance(model, bytes) else model.SerializeToString()
            model = "model.onnx"
            (tmp_path / model).write_bytes(content)
        run("inspect", model, "--html", "page.html", "--threads", "1", *flags)
        page = context.new_page()
        page.goto(url)
        page.locator(".box").first.wait_for()
        return page

    yield show
    context.close()
    assert events == []


def box(page, name):
    return page.locator(".box", has=page.locator(".name", has_text=re.compile(f"^{name}$")))


def details_of(page, name):
    page.fill("#search", name)
    page.keyboard.press("Enter")
    return page.inner_text("#details")


def data_of(page):
    return json.loads(page.text_content("#data"))


def fusions_of(page):
    """The names of each group's nodes, with the operators of its steps."""
    data = data_of(page)
    graph = data["graphs"][0]
    names = [[] for _ in data["groups"]]
    for node in graph["nodes"]:
        if "group" in node:
            names[node["group"]].append(graph["tensors"][node["outputs"][0]]["name"])
    return {
        " ".join(nodes): [data["steps"][step]["operator"] for step in steps]
        for nodes, steps in zip(names, data["groups"], strict=True)
    }


def test_markup_in_names_stays_text(show):
    tensors = ["x", *(f"{text}!" for text in MARKUP)]
    nodes = [
        helper.make_node("Softmax", [a], [b], name=text)
        for text, (a, b) in zip(MARKUP, itertools.pairwise(tensors), strict=True)
    ]
    model = make_model(nodes, {"x": np.zeros(3, np.float32)}, tensors[-1:])
    helper.set_model_props(model, {text: text for text in MARKUP})
    page = show(model, "--profile")

    assert set(MARKUP) <= set(page.locator("#details dt").all_text_contents())
    assert set(MARKUP) <= set(page.locator("#details dd").all_text_contents())
    for number, text in enumerate(MARKUP):
        details_of(page, text)
        assert page.locator("#details .code").all_text_contents() == [
            text,
            *tensors[number : number + 2],
        ]
        page.locator("tbody tr").nth(number).click()
        assert page.text_content("#details .code") == text
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [
        None,
        2,
        0,
    ]


def test_markup_in_operators_and_bytes_that_are_not_utf8_stay_text(show):
    node = helper.make_node(MARKUP[0], ["x"], ["y"], name="bad####", note=MARKUP[1].encode())
    model = make_model([node], {"x": np.zeros(3, np.float32)}, ["y"])
    page = show(model.SerializeToString().replace(b"####", b"\xff<b>"))
    text = details_of(page, "bad")
    assert "bad\ufffd<b>" in text
    assert MARKUP[1] in text
    assert page.text_content("#details h2") == MARKUP[0]
    assert MARKUP[0] in page.text_content("#obstacle")
    assert page.evaluate("window.ran") is None


def test_the_policy_allows_only_the_pages_own_script_and_style(show):
    policy = show(DENSE).get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none';")
    assert set(re.findall(r"'(\w+)", policy)) == {"none", "sha256"}


def test_shows_what_became_of_each_node(show):
    page = show(DENSE, "--shapes", "x:5x3")
    assert fusions_of(page) == {"product sum positive": ["Linear"], "running": ["CumSum"]}
    expect(page.locator(".fusions rect")).to_have_count(3)
    labels = {"turned": "folded", "product": "step 0", "same": "dropped", "running": "step 1"}
    for name, label in {**labels, "y": "free", "spare": "unused"}.items():
        expect(box(page, name).first.locator(".step")).to_have_text(label)
    assert "Constant" not in page.locator(".box .kind").all_text_contents()

    box(page, "sum").click()
    text = page.inner_text("#details")
    for part in (
        "3 nodes run as one step",
        "float32[5x4]",
        "batch x 4",
        "weight",
        "[-10, 1, 2, 3]",
    ):
        assert part in text
    assert "[1, 0]" in details_of(page, "turned")
    assert "CumSum on reference" in details_of(page, "running")
    expect(page.locator("th.time")).to_have_count(0)

    page.check("#hide-folded")
    expect(box(page, "turned")).to_have_count(0)
    details_of(page, "turned")
    expect(box(page, "turned")).to_have_count(1)


def test_follows_tensors_through_layouts_duplicates_and_shapes(show):
    model = parse("""
        g (float[n, 8, 6, 6] x) => (y, z) <int64[4] size = {8, 8, 3, 3}> {
            w = ConstantOfShape<value = float[1] {0.5}>(size)
            conv = Conv(x, w)
            relu = Relu(conv)
            y = MaxPool<kernel_shape = [2, 2]>(relu)
            first = Hardmax(x)
            second = Hardmax(x)
            shape = Shape(second)
            noise = ConstantOfShape<value = float[1] {2}>(shape)
            z = Concat<axis = 0>(first, second, noise)
        }""")
    page = show(model)
    assert fusions_of(page) == {
        "conv relu": ["Conv"],
        "y": ["MaxPool"],
        "first": ["Hardmax"],
        "z": ["Concat"],
    }
    assert "an equal tensor" in details_of(page, "second")
    assert "follows from the inputs' shapes" in details_of(page, "noise")
    page.locator("tbody tr", has_text="change of layout").first.click()
    assert "changes the layout of x" in page.inner_text("#details")


def test_follows_halves_through_an_engine_that_computes_in_fp32(show):
    layers = " ".join(f"p{i} = MatMul(t{i}, w) t{i + 1} = Relu(p{i})" for i in range(3))
    model = parse(f"g (float16[2, 2] t0) => (t3) {{ {layers} }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((2, 2), np.float16), "w"))
    page = show(model)
    assert "2 nodes run as one step" in details_of(page, "p1")
    expect(page.locator(".fusions rect")).to_have_count(6)


def test_a_profile_gives_times_that_sort_and_lead_to_the_graph(show, run, tmp_path):
    onnx.save(DENSE, tmp_path / "dense.onnx")
    np.save(tmp_path / "x.npy", np.ones((3000, 3), np.float32))
    run("build", "dense.onnx", "-o", "dense.engine")
    page = show("dense.engine", "--profile", "--input", "x.npy")
    assert "x:3000x3" in page.inner_text("#details")
    times = [step["ms"] for step in data_of(page)["steps"]]
    assert min(times) > 0
    for name, row, ms in zip(
        ["product", "running"], page.locator("tbody tr").all(), times, strict=True
    ):
        time, share = row.locator(".time p").all_text_contents()
        amount, unit = time.split()
        assert float(amount) * {"µs": 1e-3, "ms": 1}[unit] == pytest.approx(ms, rel=0.01)
        assert float(share[:-1]) == pytest.approx(100 * ms / sum(times), abs=0.06)
        expect(box(page, name).locator(".time")).to_have_text(time)

    for sign in (-1, 1):
        page.click("th.time button")
        order = [int(text) for text in page.locator("td.step").all_text_contents()]
        assert order == sorted(range(2), key=lambda step, sign=sign: sign * times[step])

    page.locator("tbody tr", has_text="Linear").click()
    expect(page.locator(".box.marked")).to_have_count(3)
    box(page, "running").click()
    expect(page.locator("tr.selected")).to_contain_text("CumSum")


def test_a_profile_may_feed_an_input_that_has_a_default(show, tmp_path):
    model = parse("""
        g (float[2] x, float[2] scale) => (y) <float[2] scale = {1, 2}> {
            spread = Hardmax(scale)
            y = Concat<axis = 0>(x, spread)
        }""")
    assert fusions_of(show(model)) == {"y": ["Concat"]}
    np.save(tmp_path / "scale.npy", np.ones(2, np.float32))
    page = show(model, "--profile", "--input", "scale=scale.npy")
    assert fusions_of(page) == {"spread": ["Hardmax"], "y": ["Concat"]}


def test_search_and_the_keyboard(show):
    page = show(DENSE)
    heading = page.locator("#details h2")
    page.keyboard.press("/")
    page.keyboard.type("sum")
    expect(page.locator("#matches b")).to_have_text(["Add", "CumSum"])
    for keys, kind in [
        (["ArrowDown", "Enter"], "CumSum"),
        (["ArrowUp"], "Identity"),
        (["ArrowDown", "ArrowDown"], "Unsqueeze"),
        (["Home"], "input"),
        (["Escape"], "model.onnx"),
    ]:
        for key in keys:
            page.keyboard.press(key)
        expect(heading).to_have_text(kind)
    page.locator("tbody tr").first.press("ArrowDown")
    expect(heading).to_have_text("Step 1: CumSum")
    assert details_of(page, "BIAS").startswith("Add")
    page.fill("#search", "absent")
    expect(page.locator("#match-count")).to_have_text("0 found")


def test_pans_and_zooms(show):
    page = show(DENSE)

    def place():
        page.evaluate("new Promise(requestAnimationFrame)")
        return box(page, "sum").bounding_box()

    before = place()
    page.mouse.move(30, 300)
    page.mouse.down()
    page.mouse.move(90, 340)
    page.mouse.up()
    assert (place()["x"], place()["y"]) == pytest.approx((before["x"] + 60, before["y"] + 40))
    page.click("#zoom-in")
    assert place()["width"] == pytest.approx(1.25 * before["width"], rel=0.01)
    page.click("#fit")
    assert place() == pytest.approx(before)


def test_subgraphs_can_be_entered_and_left(show):
    page = show(LOOP)
    box(page, "y").first.dblclick()
    expect(page.locator("#path")).to_have_text("model › Loop body")
    expect(box(page, "doubled").locator(".shape")).to_have_text("2")
    page.keyboard.press("Backspace")
    expect(page.locator("#details h2")).to_have_text("Loop")
    expect(box(page, "doubled")).to_have_count(0)
    assert "enclosing Loop" in details_of(page, "tanh")


def test_a_function_is_a_node_with_steps_and_a_body(show):
    model = parse(
        """g (float[2, 3] x) => (y) { mid = local.Twice(x) y = Softmax(mid) }
        <domain: "local", opset_import: ["" : 21]>
        Twice (a) => (c) { b = Hardmax(a) c = Hardmax<axis = 0>(b) }""",
        domains=["local"],
    )
    page = show(model)
    assert fusions_of(page) == {"mid": ["Hardmax", "Hardmax"], "y": ["Softmax"]}
    assert "float32[2x3]" in details_of(page, "softmax")
    box(page, "mid").dblclick()
    expect(page.locator(".box .kind", has_text="Hardmax")).to_have_count(2)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("b = mine.Mystery(a) y = Relu(b)", "mine::Mystery"),
        ("b = Add(a, y) y = Relu(b)", "cycle"),
        ("b = Add(a, nowhere) y = Relu(b)", "nowhere"),
        ("b = Transpose<perm = [7]>(a) y = Relu(b)", "Transpose"),
    ],
)
def test_a_model_that_cannot_be_built_has_its_graph(show, nodes, reason):
    model = parse(f"g (float[n, 3] x) => (y) {{ a = Relu(x) {nodes} }}", domains=["mine"])
    page = show(model, "--profile")
    expect(page.locator("#obstacle")).to_contain_text(re.compile(f"cannot be built.*{reason}"))
    expect(page.locator(".box")).to_have_count(5)
    expect(box(page, "a").locator(".shape")).to_have_text("n x 3")
    expect(page.locator("#steps")).to_be_hidden()


def test_wires_go_down_and_boxes_keep_apart_in_a_large_graph(show):
    generator = np.random.default_rng(0)
    names = ["x"]
    nodes = []
    for number in range(3000):
        inputs = [names[max(0, number - back)] for back in generator.integers(0, 12, 2)]
        names.append(f"t{number}")
        nodes.append(
            helper.make_node("Sub", inputs if number % 50 else [inputs[0], "x"], names[-1:])
        )
    page = show(make_model(nodes, {"x": np.zeros(3, np.float32)}, names[-1:]))
    assert page.locator(".box").count() < 200
    page.click("#fit")
    expect(page.locator(".box")).to_have_count(3002)
    rectangles = page.evaluate("""[...document.querySelectorAll(".box")].map((box) => {
        const { x, y, width } = box.querySelector("rect").getBBox();
        return [y, x, width, box.querySelector("title").textContent];
    })""")
    for (y, x, width, _), (next_y, next_x, *_) in itertools.pairwise(sorted(rectangles)):
        assert next_y > y or next_x > x + width
    tops = {name: y for y, _, _, name in sorted(rectangles, reverse=True)}
    assert all(tops[source] < tops[node.output[0]] for node in nodes for source in node.input)


def test_suits_a_dark_and_narrow_window(show):
    page = show(DENSE, "--profile")
    paper = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    assert max(map(int, re.findall(r"\d+", page.evaluate(paper)))) < 64
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#graph").bounding_box()["width"] > 300


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        ("--html ./dense.onnx", 2, "replace the model"),
        ("--profile", 2, "--html"),
        ("--html page.html --input x.npy", 2, "--profile"),
        ("--html page.html --profile --input absent.npy", 1, "absent.npy"),
        ("--html page.html --shapes x:2x4", 1, "batch x 3"),
        ("--html page.html --device abacus", 1, "abacus"),
        ("--html absent/page.html", 1, "folder does not exist"),
    ],
)
def test_a_failure_writes_nothing(run, tmp_path, flags, status, text):
    path = tmp_path / "dense.onnx"
    onnx.save(DENSE, path)
    assert text in run("inspect", "dense.onnx", *flags.split(), status=status)
    assert list(tmp_path.iterdir()) == [path]
    assert onnx.load(path) == DENSE
