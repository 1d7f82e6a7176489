"""The architectures of the sweep: one from each of many families, at sizes that time quickly."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import diffusers
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

Export = tuple[nn.Module, dict[str, Tensor]]


def tensors_in(result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    parts = result.values() if hasattr(result, "values") else result
    return [tensor for part in parts for tensor in tensors_in(part)]


class Wrapped(nn.Module):
    """`call(model, *inputs)`, with a flat tuple of tensors for its result."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensors_in(self.call(self.model, *inputs)))


def image(side: int = 224, channels: int = 3) -> dict[str, Tensor]:
    return {"image": torch.randn(1, channels, side, side)}


def from_timm(name: str) -> Export:
    model = timm.create_model(name, exportable=True)
    return model, image(model.pretrained_cfg["input_size"][-1])


def from_torchvision(name: str, **options: Any) -> Export:
    return torchvision.models.get_model(name, **options), image()


def segmenter(name: str, side: int) -> Export:
    model = torchvision.models.get_model(name, weights_backbone=None)
    return Wrapped(model, lambda model, x: model(x)["out"]), image(side)


def detector(name: str, side: int) -> Export:
    """Stops before NMS, whose choice among the nearly equal scores of random weights is chance."""
    model = torchvision.models.get_model(name, weights_backbone=None)
    return Wrapped(model, lambda model, x: model.head([*model.backbone(x).values()])), image(side)


def video(name: str, frames: int, side: int) -> Export:
    return torchvision.models.get_model(name), {"video": torch.randn(1, 3, frames, side, side)}


def from_transformers(
    name: str, inputs: dict[str, tuple[int, ...]], outputs: int = 1, **options: Any
) -> Export:
    kind = getattr(transformers, name)
    model = kind(kind.config_class(attn_implementation="eager", **options))
    examples = {key: torch.randn(shape) for key, shape in inputs.items()}
    if "input_ids" in inputs:
        mask = torch.ones(inputs["input_ids"], dtype=torch.int64)
        mask[:, -1] = 0  # The tracer would drop a mask of all ones.
        examples = {"input_ids": torch.randint(256, mask.shape), "attention_mask": mask}

    def call(model: nn.Module, *tensors: Tensor) -> Any:
        result = model(**dict(zip(examples, tensors, strict=True)))
        return result if isinstance(result, Tensor) else result[:outputs]

    return Wrapped(model, call), examples


def text(name: str, **options: Any) -> Export:
    return from_transformers(name, {"input_ids": (1, 128)}, **options)


def pixels(name: str, side: int, **options: Any) -> Export:
    return from_transformers(name, {"pixel_values": (1, 3, side, side)}, **options)


def convolutions(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(
            layer
            for narrow, wide in pairwise(widths)
            for layer in (nn.Conv2d(narrow, wide, 3, padding=1), nn.BatchNorm2d(wide), nn.ReLU())
        )
    )


class UNet(nn.Module):
    """After Ronneberger et al. (2015)."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()
        pairs = list(pairwise(widths))
        self.stem = convolutions(3, widths[0], widths[0])
        self.down = nn.ModuleList(convolutions(a, b, b) for a, b in pairs)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairs[::-1])
        self.up = nn.ModuleList(convolutions(b, a, a) for a, b in pairs[::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.stem(x)]
        for down in self.down:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x = up(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


def espcn() -> Export:
    """After Shi et al. (2016)."""
    layers = [nn.Conv2d(1, 64, 5, padding=2), nn.Tanh(), nn.Conv2d(64, 32, 3, padding=1), nn.Tanh()]
    return nn.Sequential(*layers, nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3)), image(224, 1)


def whisper_encoder() -> Export:
    config = transformers.WhisperConfig(max_source_positions=500, attn_implementation="eager")
    model = transformers.WhisperModel(config).encoder
    return Wrapped(model, lambda model, x: model(x)[0]), {"features": torch.randn(1, 80, 1000)}


def encodec_decoder() -> Export:
    model = transformers.EncodecModel(transformers.EncodecConfig()).decoder
    return model, {"latent": torch.randn(1, 128, 75)}


def diffusion_unet() -> Export:
    model = diffusers.UNet2DConditionModel(
        block_out_channels=(96, 192),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=256,
        attention_head_dim=4,
    )
    return Wrapped(model, lambda model, *inputs: model(*inputs).sample), {
        "latent": torch.randn(1, 4, 32, 32),
        "time": torch.randn(1),
        "prompt": torch.randn(1, 77, 256),
    }


def diffusion_decoder() -> Export:
    model = diffusers.AutoencoderKL(
        block_out_channels=(32, 64, 128),
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
    )
    return Wrapped(model, lambda model, latent: model.decode(latent).sample), image(32, 4)


def diffusion_transformer() -> Export:
    model = diffusers.DiTTransformer2DModel(6, 64, num_layers=4)
    return Wrapped(model, lambda model, *inputs: model(*inputs).sample), {
        "latent": torch.randn(1, 4, 32, 32),
        "time": torch.randn(1),
        "label": torch.ones(1, dtype=torch.int64),
    }


TIMM_CLASSIFIERS = (
    "convnextv2_atto",
    "cspdarknet53",
    "dla34",
    "dm_nfnet_f0",
    "edgenext_xx_small",
    "efficientvit_b1",
    "eva02_tiny_patch14_224",
    "fastvit_t8",
    "ghostnet_100",
    "hrnet_w18_small",
    "levit_128s",
    "maxvit_pico_rw_256",
    "mixer_s16_224",
    "mixnet_s",
    "poolformer_s12",
    "pvt_v2_b0",
    "repvgg_a0",
    "res2net50_26w_4s",
    "resnest14d",
    "tf_efficientnetv2_b0",
    "xcit_nano_12_p16_224",
)
SMALL = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
SHALLOW = {"num_hidden_layers": 4}
WORDS = {"vocab_size": 8000}

SWEEP: dict[str, Callable[[], Export]] = {
    # Classification
    **{name: partial(from_timm, name) for name in TIMM_CLASSIFIERS},
    "googlenet": partial(from_torchvision, "googlenet", aux_logits=False, init_weights=False),
    "resnext50": partial(from_torchvision, "resnext50_32x4d"),
    "shufflenet_v2": partial(from_torchvision, "shufflenet_v2_x1_0"),
    "squeezenet": partial(from_torchvision, "squeezenet1_1"),
    # Segmentation
    "deeplabv3_mobilenet": partial(segmenter, "deeplabv3_mobilenet_v3_large", 320),
    "fcn_resnet50": partial(segmenter, "fcn_resnet50", 160),
    "segformer": partial(pixels, "SegformerForSemanticSegmentation", 256, num_labels=19),
    "unet": lambda: (UNet(), image(256)),
    # Detection
    "fcos": partial(detector, "fcos_resnet50_fpn", 192),
    "ssdlite": partial(detector, "ssdlite320_mobilenet_v3_large", 320),
    "yolos": partial(
        pixels, "YolosForObjectDetection", 320, outputs=2, image_size=[320, 320], **SMALL, **SHALLOW
    ),
    # Super-resolution
    "espcn": espcn,
    "swin2sr": partial(
        pixels, "Swin2SRForImageSuperResolution", 64, embed_dim=60, depths=[2, 2], num_heads=[6, 6]
    ),
    # Video
    "r2plus1d": partial(video, "r2plus1d_18", 4, 80),
    "s3d": partial(video, "s3d", 16, 224),
    "videomae": partial(
        from_transformers,
        "VideoMAEModel",
        {"pixel_values": (1, 8, 3, 160, 160)},
        image_size=160,
        num_frames=8,
        **SMALL,
        **SHALLOW,
    ),
    # Audio
    "conformer": partial(
        from_transformers,
        "Wav2Vec2BertModel",
        {"input_features": (1, 200, 160)},
        **SMALL,
        **SHALLOW,
    ),
    "hifigan": partial(
        from_transformers,
        "SpeechT5HifiGan",
        {"spectrogram": (1, 64, 80)},
        upsample_initial_channel=256,
        initializer_range=0.04,
    ),
    "wav2vec2": partial(
        from_transformers, "Wav2Vec2Model", {"input_values": (1, 32000)}, **SMALL, **SHALLOW
    ),
    "encodec_decoder": encodec_decoder,
    "whisper_encoder": whisper_encoder,
    # Text
    "deberta_v2": partial(
        text,
        "DebertaV2Model",
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        **SMALL,
        **SHALLOW,
        **WORDS,
    ),
    "gpt2": partial(text, "GPT2Model", n_layer=3, use_cache=False, **WORDS),
    "llama": partial(
        text, "LlamaModel", num_key_value_heads=2, use_cache=False, **SMALL, **SHALLOW, **WORDS
    ),
    "mobilebert": partial(text, "MobileBertModel", num_hidden_layers=12, **WORDS),
    "modernbert": partial(text, "ModernBertModel", **SMALL, **SHALLOW),
    "t5_encoder": partial(text, "T5EncoderModel", **WORDS),
    # Diffusion
    "diffusion_decoder": diffusion_decoder,
    "diffusion_transformer": diffusion_transformer,
    "diffusion_unet": diffusion_unet,
    # More of several kinds
    "lraspp": partial(segmenter, "lraspp_mobilenet_v3_large", 384),
    **{
        name: partial(from_timm, name)
        for name in (
            "efficientformerv2_s0",
            "ese_vovnet19b_dw",
            "inception_v3",
            "mobileone_s1",
            "twins_svt_small",
        )
    },
    "glpn_depth": partial(pixels, "GLPNForDepthEstimation", 256),
    "r3d": partial(video, "r3d_18", 4, 80),
    "audio_spectrogram_transformer": partial(
        from_transformers,
        "ASTModel",
        {"input_values": (1, 256, 128)},
        max_length=256,
        **SMALL,
        **SHALLOW,
    ),
    "convbert": partial(text, "ConvBertModel", **SHALLOW, **WORDS),
    "squeezebert": partial(text, "SqueezeBertModel", **SHALLOW, **WORDS),
}

# These are held out: no change is made for their sake, so they show what a new model can expect.
UNSEEN: dict[str, Callable[[], Export]] = {
    **{
        name: partial(from_timm, name)
        for name in ("pit_ti_224", "regnetz_b16", "repvit_m0_9", "volo_d1_224", "selecsls42b")
    },
    "retinanet": partial(detector, "retinanet_resnet50_fpn_v2", 192),
    "cvt": partial(pixels, "CvtModel", 224),
    "mobilevit_segmenter": partial(pixels, "MobileViTForSemanticSegmentation", 256),
    "sew": partial(from_transformers, "SEWModel", {"input_values": (1, 32000)}, **SMALL, **SHALLOW),
    "gpt_neox": partial(text, "GPTNeoXModel", use_cache=False, **SMALL, **SHALLOW, **WORDS),
}
