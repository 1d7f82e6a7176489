"""Makes the language models that bench/text.py times, each in 4 bits as ONNX and as GGUF.

Needs torch, transformers, onnxruntime-genai and gguf. The model of a billion weights has the shape
of Llama 3.2 1B, SmolLM2's vocabulary and seeded weights, which do not change a timing.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import torch
import transformers
from huggingface_hub import snapshot_download
from networks import TEXT_FOLDER

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def save_billion(like: str, folder: Path) -> None:
    config = transformers.AutoConfig.from_pretrained(like)
    config.update(
        {
            "hidden_size": 2048,
            "intermediate_size": 8192,
            "num_hidden_layers": 16,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "initializer_range": 0.02,
        }
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
        folder
    )
    transformers.AutoTokenizer.from_pretrained(like).save_pretrained(folder)


def build_onnx(source: str, folder: Path, precision: str) -> None:
    """The builder writes genai_config.json after the model, so that marks a whole folder."""
    if (folder / "genai_config.json").exists():
        return
    with tempfile.TemporaryDirectory() as cache:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-c", cache]
        options = ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
        subprocess.run(
            [*builder, "-i", source, "-o", folder, *options],
            check=True,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        )


def write_gguf(source: str, path: Path) -> None:
    """Every matrix is Q4_0, the output's too, which is llama.cpp's fastest form of this size."""
    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    config = model.config
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weights = parameter.detach().float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring elements of a head, and transformers its two halves.
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType["Q4_0" if weights.ndim == 2 else "F32"]
        own_name = names.get_name(name, try_suffixes=[".weight"])
        assert own_name is not None
        writer.add_tensor(own_name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(path)


def export(source: str, name: str) -> None:
    build_onnx(source, TEXT_FOLDER / name, "int4")
    write_gguf(source, TEXT_FOLDER / f"{name}.gguf")


def download(name: str) -> str:
    return str(snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.safetensors"]))


def main() -> None:
    smollm2 = download(SMOLLM2)
    if not (TEXT_FOLDER / "smollm2.gguf").exists():
        export(smollm2, "smollm2")
    # These two are for tests/models.
    build_onnx(smollm2, TEXT_FOLDER / "smollm2_fp32", "fp32")
    build_onnx(download("openai/whisper-tiny"), TEXT_FOLDER / "whisper_fp32", "fp32")
    if not (TEXT_FOLDER / "billion.gguf").exists():
        with tempfile.TemporaryDirectory() as folder:
            save_billion(smollm2, Path(folder))
            export(folder, "billion")


if __name__ == "__main__":
    main()
