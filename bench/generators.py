"""Ferrule's text generator and its peers behind one interface, all greedy and never stopping."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import runtimes  # noqa: F401  It puts the checkout's build on the path.

# From prompts and a number of steps, to the last sequence's token at each step.
Generate = Callable[[list[list[int]], int], Iterator[int]]
CONTEXT_LENGTH = 2048


def open_ferrule(folder: Path, threads: int) -> Generate:
    import ferrule.text

    model = ferrule.text.load(folder, threads=threads)

    def generate(prompts: list[list[int]], steps: int) -> Iterator[int]:
        tokens = model.generate_batch(prompts, max_tokens=steps, ignore_eos=True, speculate=False)
        return (token.id for token in tokens if token.sequence == len(prompts) - 1)

    return generate


def open_genai(folder: Path, threads: int) -> Generate:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    genai.disable_telemetry_events()
    config = genai.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)

    def generate(prompts: list[list[int]], steps: int) -> Iterator[int]:
        parameters = genai.GeneratorParams(model)
        length = len(prompts[0]) + steps
        parameters.set_search_options(max_length=length, min_length=length)
        # It allocates its cache here, which is not timed.
        generator = genai.Generator(model, parameters)

        def tokens() -> Iterator[int]:
            generator.append_tokens(prompts[0])
            for _ in range(steps):
                generator.generate_next_token()
                yield int(generator.get_next_tokens()[0])

        return tokens()

    return generate


def open_llama(folder: Path, threads: int, flash_attention: bool) -> Generate:
    import llama_cpp

    model = llama_cpp.Llama(
        str(folder.with_suffix(".gguf")),
        n_ctx=CONTEXT_LENGTH,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash_attention,
        verbose=False,
    )

    def generate(prompts: list[list[int]], steps: int) -> Iterator[int]:
        model.reset()
        tokens = prompts[0]
        for _ in range(steps):
            model.eval(tokens)
            # The package's own sampler sorts the vocabulary, which greedy decoding does not need.
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            tokens = [int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax())]
            yield tokens[0]

    return generate


FERRULE = "Ferrule"
OPENERS: dict[str, Callable[[Path, int], Generate]] = {
    FERRULE: open_ferrule,
    "onnxruntime-genai": open_genai,
    "llama.cpp": partial(open_llama, flash_attention=False),
    "llama.cpp, flash attention": partial(open_llama, flash_attention=True),
}
