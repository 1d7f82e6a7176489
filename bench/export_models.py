"""Exports the benchmark networks to ONNX. Needs torch, timm, transformers and onnx.

Weights are seeded, not trained: they do not change a timing. Normalisation statistics and biases
are made non-trivial, so that a comparison of outputs notices a dropped or misplaced term.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import transformers
from networks import DEFAULT_FOLDER, SEVEN, TIMM, any_batch_path

Export = tuple[torch.nn.Module, dict[str, torch.Tensor]]


class Encoder(torch.nn.Module):
    """A text encoder with plain tensors for its arguments and its result."""

    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__()
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def vision(architecture: str, batch: int = 1) -> Export:
    model = timm.create_model(architecture, pretrained=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None  # Keep the statistics of the one batch below.
            torch.nn.init.uniform_(module.weight, 0.5, 1.0)
    for name, parameter in model.named_parameters():
        if name.endswith("gamma"):  # Layer scales are initialised to almost zero.
            torch.nn.init.uniform_(parameter, 0.1, 0.3)
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    return model, {"image": torch.randn(batch, 3, 224, 224)}


def text(layers: int, width: int, batch: int = 1) -> Export:
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=12,
        attn_implementation="eager",
    )
    mask = torch.ones(batch, 128, dtype=torch.int64)
    mask[:, -1] = 0  # The tracer would drop a mask of all ones.
    return Encoder(config), {
        "input_ids": torch.randint(30000, (batch, 128)),
        "attention_mask": mask,
    }


MAKERS: dict[str, Callable[[], Export]] = {
    "resnet18": lambda: vision("resnet18"),
    "resnet50": lambda: vision("resnet50"),
    "mobilenetv2": lambda: vision("mobilenetv2_100"),
    "efficientnet_b0": lambda: vision("efficientnet_b0"),
    "vit_b16": lambda: vision("vit_base_patch16_224"),
    "minilm_l6": lambda: text(6, 384),
    "bert_base": lambda: text(12, 768),
    "resnet50_batch8": lambda: vision("resnet50", 8),
}


def make_network(name: str) -> Export:
    """Seeds the generator, so that the weights are the same every time."""
    torch.manual_seed(0)
    model, inputs = MAKERS[name]() if name in MAKERS else vision(name)
    for parameter_name, parameter in model.named_parameters():
        if parameter_name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.05)
    return model.eval(), inputs


def export_network(network: Export, path: Path, any_batch: bool) -> None:
    model, inputs = network
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        str(partial),
        input_names=list(inputs),
        output_names=["output"],
        dynamic_axes={name: {0: "batch"} for name in [*inputs, "output"]} if any_batch else None,
        opset_version=17,
        dynamo=False,
    )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--any-batch", action="store_true", help="leave the batch's size free")
    parser.add_argument("names", nargs="*", help="any of timm's architectures; by default, all")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or [*SEVEN, *TIMM, "resnet50_batch8"]:
        path = any_batch_path(name, folder) if arguments.any_batch else folder / f"{name}.onnx"
        if not path.exists():
            print(f"exporting {path}", flush=True)
            export_network(make_network(name), path, arguments.any_batch)


if __name__ == "__main__":
    main()
