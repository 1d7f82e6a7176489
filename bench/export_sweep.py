"""Exports the sweep's architectures to ONNX, taking PyTorch's two exporters in turn.

Needs the packages of scripts/requirements/export.txt. Weights are seeded, not trained.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from architectures import SWEEP, UNSEEN, Export
from networks import DEFAULT_FOLDER


def make_network(maker: Callable[[], Export]) -> Export:
    """Gives the network the activations of a trained one: neither vanishing nor all alike."""
    torch.manual_seed(0)
    model, inputs = maker()
    model.eval()
    for name, parameter in model.named_parameters():
        # Biases, layer scales and the last weights of residual branches often start at zero.
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.05)
        elif parameter.numel() > 0 and parameter.abs().max() < 1e-3:
            torch.nn.init.uniform_(parameter, 0.1, 0.3)
    norms = [each for each in model.modules() if hasattr(each, "running_var")]
    for norm in norms:
        norm.momentum = None  # Keep the statistics of the one batch below.
        norm.reset_running_stats()
        norm.train()
        # A positive shift keeps ReLUs open. Random networks otherwise amplify rounding errors.
        torch.nn.init.uniform_(norm.bias, 0.2, 0.8)
    if norms:
        with torch.no_grad():
            model(*(torch.randn(2, *x.shape[1:]) * torch.rand(()).add(1) for x in inputs.values()))
    return model.eval(), inputs


def export_network(network: Export, path: Path, dynamo: bool) -> None:
    model, inputs = network
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        str(partial),
        input_names=list(inputs),
        opset_version=None if dynamo else 17,
        dynamo=dynamo,
        external_data=False,
        verbose=False,
    )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("names", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    for set_name, makers in {"sweep": SWEEP, "unseen": UNSEEN}.items():
        folder = arguments.folder / set_name
        folder.mkdir(parents=True, exist_ok=True)
        for index, (name, maker) in enumerate(makers.items()):
            dynamo = index % 2 == 1
            path = folder / f"{name}.{'dynamo' if dynamo else 'torchscript'}.onnx"
            if not path.exists() and name in (arguments.names or makers):
                print(f"exporting {path}", flush=True)
                export_network(make_network(maker), path, dynamo)


if __name__ == "__main__":
    main()
