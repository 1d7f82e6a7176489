"""Exports trained models from Hugging Face for the tests here, each only once.

It needs torch, timm, transformers, onnx and onnxscript. Both of PyTorch's exporters are used,
because they express the same layers very differently.
"""

import os
from pathlib import Path

import timm
import torch
import transformers

FOLDER = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ferrule" / "models"


class Wrapper(torch.nn.Module):
    """A model behind a function of plain tensors."""

    def __init__(self, model, function):
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *inputs):
        return self.function(self.model, *inputs)


def whisper():
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder():
    module = Wrapper(whisper().model.encoder, lambda model, x: model(x).last_hidden_state)
    return module, {"features": (torch.randn(1, 80, 3000), {})}, ["audio"]


def whisper_decoder():
    def decode(model, tokens, audio):
        result = model.model.decoder(input_ids=tokens, encoder_hidden_states=audio, use_cache=False)
        return model.proj_out(result.last_hidden_state)

    inputs = {
        "tokens": (torch.randint(50000, (1, 5)), {1: "length"}),
        "audio": (torch.randn(1, 1500, 384), {}),
    }
    return Wrapper(whisper(), decode), inputs, ["logits"]


def distilgpt2():
    def step(model, tokens, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(
            input_ids=tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        layers = result.past_key_values.layers
        return result.logits, *(x for layer in layers for x in (layer.keys, layer.values))

    model = transformers.GPT2LMHeadModel.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    mask = torch.ones(2, 7, dtype=torch.int64)
    mask[0, 0] = 0  # The tracer would drop a mask of all ones.
    inputs = {
        "tokens": (torch.randint(50000, (2, 3)), {0: "batch", 1: "length"}),
        "mask": (mask, {0: "batch", 1: "total"}),
        "positions": (torch.arange(4, 7).repeat(2, 1), {0: "batch", 1: "length"}),
    }
    cached = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    for name in cached:
        inputs[f"past.{name}"] = (torch.randn(2, 12, 4, 64), {0: "batch", 2: "past"})
    return Wrapper(model, step), inputs, ["logits", *(f"present.{name}" for name in cached)]


def detr():
    def detect(model, pixels):
        result = model(pixel_values=pixels)
        return result.logits, result.pred_boxes

    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    inputs = {"pixels": (torch.randn(1, 3, 256, 320), {2: "height", 3: "width"})}
    return Wrapper(model, detect), inputs, ["logits", "boxes"]


def vision_transformer(architecture):
    model = timm.create_model(architecture, pretrained=False)
    # These start as zeros, or nearly, which would hide a mistake.
    for name, parameter in model.named_parameters():
        if "relative_position_bias" in name or name.endswith("head.weight"):
            torch.nn.init.normal_(parameter)
    module = Wrapper(model, lambda model, x: model(x))
    # PyTorch's newer exporter fails on its own fused attention with a bias and a free batch.
    for block in model.blocks if "beit" in architecture else ():
        block.attn.fused_attn = False
    return module, {"image": (torch.randn(2, 3, 224, 224), {0: "batch"})}, ["logits"]


def resnet50():
    module = Wrapper(timm.create_model("resnet50.a1_in1k", pretrained=True), lambda net, x: net(x))
    return module, {"image": (torch.randn(1, 3, 224, 224), {})}, ["logits"]


def bert():
    model = transformers.BertModel.from_pretrained(
        "google-bert/bert-base-uncased", attn_implementation="eager"
    )
    module = Wrapper(model, lambda net, tokens: net(input_ids=tokens).last_hidden_state)
    return module, {"tokens": (torch.randint(30000, (1, 16)), {1: "length"})}, ["states"]


EXPORTS = {
    "bert_trained.torchscript": bert,
    "resnet50_trained.torchscript": resnet50,
    "whisper_tiny_encoder.dynamo": whisper_encoder,
    "whisper_tiny_decoder.dynamo": whisper_decoder,
    "distilgpt2.torchscript": distilgpt2,
    "distilgpt2.dynamo": distilgpt2,
    "detr.torchscript": detr,
    "vit.dynamo": lambda: vision_transformer("vit_base_patch16_224"),
    "beit.dynamo": lambda: vision_transformer("beit_base_patch16_224"),
    "beit.torchscript": lambda: vision_transformer("beit_base_patch16_224"),
}


def export(make, path, dynamo):
    torch.manual_seed(0)
    module, inputs, outputs = make()
    free = {name: axes for name, (_, axes) in inputs.items()}
    if dynamo:
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free.values())
        options = {"dynamic_shapes": (shapes,), "external_data": False}
    else:
        options = {"dynamic_axes": free, "opset_version": 17}
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        module.eval(),
        tuple(example for example, _ in inputs.values()),
        str(partial),
        input_names=list(inputs),
        output_names=outputs,
        dynamo=dynamo,
        **options,
    )
    partial.replace(path)


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, make in EXPORTS.items():
        path = FOLDER / f"{name}.onnx"
        if not path.exists():
            print(f"exporting {path}", flush=True)
            export(make, path, dynamo=name.endswith(".dynamo"))


if __name__ == "__main__":
    main()
