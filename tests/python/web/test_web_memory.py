"""Where the module writes in its own memory."""

import onnx
from support import parse


def test_loading_a_small_model_writes_nothing_beyond_the_used_heap(node, tmp_path):
    """A misplaced thread_local variable lies there, and would damage a model that is larger."""
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Add(x, x) }"), tmp_path / "small.onnx")
    program = """
        import { load } from "ferrule";
        const { instantiate } = WebAssembly;
        let upper;
        WebAssembly.instantiate = async (...given) => {
            const made = await instantiate(...given);
            const memory = Object.values(made.exports).find((e) => e instanceof WebAssembly.Memory);
            // The stack takes 4 MiB, and the static data and this model less than 2 more.
            upper = new Uint8Array(memory.buffer, 6 << 20).fill(0xab);
            return made;
        };
        const counts = [];
        const onProgress = ({ stage }) => {
            if (stage !== "fetching") counts.push(upper.filter((byte) => byte !== 0xab).length);
        };
        await load(process.argv[2], { threads: 1, onProgress });
        console.log([upper.length > 0, counts.length > 0, Math.max(...counts)].join(" "));
    """
    assert node(program, tmp_path / "small.onnx").split() == ["true", "true", "0"]
