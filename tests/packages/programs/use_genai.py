import sys
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai
from report import report
from texts import PROMPTS

models = Path(sys.argv[1])


def generate(model, prompts, count, **options):
    """The texts, and the likeliest next token's probability after each."""
    tokenizer = genai.Tokenizer(model)
    tokens = tokenizer.encode_batch(prompts)
    length = tokens.shape()[1] + count
    settings = genai.GeneratorParams(model)
    settings.set_search_options(
        batch_size=len(prompts), max_length=length, min_length=length, do_sample=False, **options
    )
    generator = genai.Generator(model, settings)
    generator.append_tokens(tokens)
    logits = generator.get_logits()[:, -1].astype(np.float64)
    while not generator.is_done():
        generator.generate_next_token()
    texts = [tokenizer.decode(generator.get_sequence(i)) for i in range(len(prompts))]
    return [texts, (1 / np.exp(logits - logits.max(-1, keepdims=True)).sum(-1)).tolist()]


def continue_after_rewinding(model):
    tokenizer = genai.Tokenizer(model)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=64, do_sample=False)
    generator = genai.Generator(model, settings)
    prompt = tokenizer.encode(PROMPTS[0])
    generator.append_tokens(prompt)
    for _ in range(8):
        generator.generate_next_token()
    generator.rewind_to(len(prompt) - 2)
    generator.append_tokens(tokenizer.encode(" Japan is"))
    for _ in range(8):
        generator.generate_next_token()
    return [[tokenizer.decode(generator.get_sequence(0))], []]


exact, quantized = (genai.Model(str(models / f"smollm2_{each}")) for each in ("fp32", "int4"))
report(
    [
        generate(exact, PROMPTS[:1], 48),
        generate(exact, PROMPTS, 16),
        generate(exact, PROMPTS[1:], 16, num_beams=3),
        continue_after_rewinding(exact),
        # Each runtime rounds this model's activations to 8 bits, so only sure tokens must agree.
        [generate(quantized, PROMPTS[:1], 1)[0], []],
    ],
    {"SmolLM2 in 4 bits, 128 tokens": lambda: generate(quantized, PROMPTS[:1], 128)},
)
