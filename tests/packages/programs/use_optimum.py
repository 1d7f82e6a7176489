import sys
from pathlib import Path

import torch
from optimum.onnxruntime import (
    ORTModelForCausalLM,
    ORTModelForSeq2SeqLM,
    ORTModelForSequenceClassification,
)
from report import report
from texts import PROMPTS, SENTENCES
from transformers import AutoTokenizer

models = Path(sys.argv[1])


def generator(kind, name, prompts, binds):
    tokenizer = AutoTokenizer.from_pretrained(models / name, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = kind.from_pretrained(models / name, use_io_binding=binds)
    batch = tokenizer(prompts, return_tensors="pt", padding=True)

    def generate(**options):
        made = model.generate(
            **batch, max_new_tokens=32, output_logits=True, return_dict_in_generate=True, **options
        )
        texts = tokenizer.batch_decode(made.sequences, skip_special_tokens=True)
        return [texts, torch.stack(made.logits).softmax(-1).amax(-1).tolist()]

    return generate


results = []
for binds in (False, True):
    complete = generator(ORTModelForCausalLM, "distilgpt2", PROMPTS, binds)
    translate = generator(
        ORTModelForSeq2SeqLM, "t5", ["translate English to German: The house is small."], binds
    )
    results += [complete(), translate(), translate(num_beams=3)]

    tokenizer = AutoTokenizer.from_pretrained(models / "sentiment")
    classifier = ORTModelForSequenceClassification.from_pretrained(
        models / "sentiment", use_io_binding=binds
    )
    logits = classifier(**tokenizer(SENTENCES, return_tensors="pt", padding=True)).logits
    labels = [classifier.config.id2label[each] for each in logits.argmax(-1).tolist()]
    results.append([labels, logits.softmax(-1).tolist()])
report(
    results,
    {"distilgpt2, 32 tokens": generator(ORTModelForCausalLM, "distilgpt2", PROMPTS[:1], None)},
)
