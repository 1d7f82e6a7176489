"""A language model: its engines, its tokenizer and its special tokens."""

import numbers
import operator
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ferrule import _core
from ferrule._errors import Error, notices, quoted
from ferrule._nvidia import opening_with_wheels
from ferrule._sources import PathLike, path_text
from ferrule.text._chat_template import ChatTemplate, Messages, find_template
from ferrule.text._folder import read_folder, token_ids
from ferrule.text._generation import Generation
from ferrule.text._text_stream import TextStream
from ferrule.text._tokenizer import Tokenizer
from ferrule.text._whisper import whisper_tokens

if TYPE_CHECKING:
    from typing import Unpack

Prompt = str | Sequence[int] | NDArray[Any]
_NativePrompt = tuple[list[int], NDArray[Any] | None]
_UNLIMITED = 2**63 - 1
_DEFAULTS: dict[str, Any] = {
    "max_tokens": _UNLIMITED,
    "temperature": 0.0,
    "top_k": 0,
    "top_p": 1.0,
    "repetition_penalty": 1.0,
    "seed": None,
    "stop_tokens": [],
    "suppressed": [],
    "suppressed_first": [],
    "speculate": True,
    "max_batch": 16,
}


class Options(TypedDict, total=False):
    """The keywords of `generate`, which describes them."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    seed: int | None
    stop_tokens: Iterable[int]
    ignore_eos: bool
    speculate: bool
    max_batch: int
    cancel: threading.Event | None
    language: str | None
    task: str | None


class Model:
    """Made by `load`. Several generations may run at once, each with a cache of its own."""

    __module__ = "ferrule.text"

    def __init__(
        self,
        folder: Path,
        variant: str | None,
        context_length: int | None,
        build: Callable[[Path], _core.Engine],
    ) -> None:
        files = read_folder(folder, variant)
        self._folder, self._settings = folder, files.settings
        self._tokenizer = Tokenizer(folder / "tokenizer.json")
        self._has_encoder = files.encoder is not None
        self.context_length = context_length or files.context_length or _UNLIMITED
        """The most tokens of a sequence, prompt included."""
        paths = (files.encoder, files.first_decoder)
        encoder, first_decoder = (None if path is None else build(path) for path in paths)
        self._reads_features = encoder is not None and encoder.inputs()[0].name != "input_ids"
        vocabulary = files.settings.get("vocab_size")
        self._whisper = whisper_tokens(self._tokenizer, vocabulary) if self._has_encoder else None
        self._new_generator = partial(
            _core.Generator, build(files.decoder), self.context_length, encoder, first_decoder
        )
        # Only the latest cache is kept. A deque needs no lock, which a finalizer must not take.
        try:
            self._idle = deque([self._new_generator()], maxlen=1)
        except Error as error:
            raise Error(f"{files.decoder}: {error}", error.kind) from None

    def encode(self, text: str) -> list[int]:
        """The ids of a text, as `generate` would take it."""
        return self._tokenizer.encode(text)

    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, without special tokens."""
        return self._tokenizer.decode(_integers(ids, "ids", least=0, limit=2**32))

    def generate(self, prompt: Prompt, **options: "Unpack[Options]") -> Generation:
        """Continues a prompt, or with an encoder-decoder model answers it.

        Args:
            prompt: Text, token ids, or the features that the encoder reads.
            max_tokens: The most new tokens. By default, until the context is full.
            temperature: Samples with it. By default, the likeliest token is taken.
            top_k: Samples from this many of the likeliest tokens.
            top_p: Samples from the fewest likeliest tokens whose probabilities add up to this.
            repetition_penalty: Above 1, makes the tokens that the sequence has less likely.
            seed: Makes sampling repeatable.
            stop_tokens: More ids that end the text. Such a token is not given.
            ignore_eos: Goes on past the model's own end tokens.
            speculate: Guesses tokens from earlier text. It is on by default, and changes no token.
            max_batch: The most sequences of a batch that decode together.
            cancel: Setting this event ends the generation with an `Error` of the kind "cancelled".
            language: For Whisper, such as "en". By default it is detected.
            task: For Whisper, "transcribe" or "translate".
        """
        return self.generate_batch([prompt], **options)

    def generate_batch(self, prompts: Iterable[Prompt], **options: "Unpack[Options]") -> Generation:
        """As `generate`, for prompts of any lengths. Each token has the number of its sequence."""
        if isinstance(prompts, str):
            raise TypeError("generate_batch takes a list of prompts. For one, use generate")
        if unknown := options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"there is no option {quoted(sorted(unknown))}. There are: {known}")
        if self._whisper is None and (options.get("language") or options.get("task")):
            raise Error("language and task are only for Whisper. Leave them out")
        settings = self._native_settings(options)
        native_prompts = [self._native_prompt(prompt, options) for prompt in prompts]
        return self._start(native_prompts, settings, options.get("cancel"))

    def chat(
        self,
        messages: Messages,
        *,
        template_variables: Mapping[str, Any] | None = None,
        **options: "Unpack[Options]",
    ) -> Generation:
        """As `generate`, for the assistant's answer to messages with a "role" and a "content".

        `template_variables`, such as `tools`, go to the model's chat template.
        """
        ids = self.encode_chat(messages, template_variables)
        if not options.get("ignore_eos"):
            given = options.get("stop_tokens")
            options["stop_tokens"] = [
                *_integers(() if given is None else given, "stop_tokens"),
                *self._template.stop_tokens(),
            ]
        return self.generate(ids, **options)

    def encode_chat(
        self, messages: Messages, template_variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        """The ids of the prompt that `chat` makes, as `generate_batch` can take them."""
        return self._template.encode(messages, template_variables or {})

    @property
    def has_chat_template(self) -> bool:
        return find_template(self._folder)[1] is not None

    @cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self._folder, self._tokenizer)

    def _native_settings(self, options: Options) -> dict[str, Any]:
        settings: dict[str, Any] = _DEFAULTS | {
            key: value for key, value in options.items() if key in _DEFAULTS and value is not None
        }
        for key in ("max_tokens", "top_k", "max_batch"):
            settings[key] = max(min(_whole(settings[key], key), _UNLIMITED), -_UNLIMITED)
        for key in ("temperature", "top_p", "repetition_penalty"):
            if not isinstance(settings[key], numbers.Real):
                raise TypeError(f"{key} must be a number, not {settings[key]!r:.60}")
            settings[key] = float(settings[key])
        if settings["seed"] is not None:
            settings["seed"] = _whole(settings["seed"], "seed") % 2**64
        settings["speculate"] = bool(settings["speculate"])
        settings["stop_tokens"] = _integers(settings["stop_tokens"], "stop_tokens")
        if not options.get("ignore_eos"):
            settings["stop_tokens"] += token_ids(self._settings, "eos_token_id")
        controls = [] if self._whisper is None else self._whisper.controls()
        settings["suppressed"] = [*token_ids(self._settings, "suppress_tokens"), *controls]
        settings["suppressed_first"] = token_ids(self._settings, "begin_suppress_tokens")
        return settings

    def _start(
        self, prompts: list[_NativePrompt], settings: dict[str, Any], cancel: threading.Event | None
    ) -> Generation:
        try:
            generator = self._idle.pop()
        except IndexError:
            generator = self._new_generator()
        try:
            generator.start(prompts, **settings)
        except BaseException:
            self._idle.append(generator)
            raise
        streams = [TextStream(self._tokenizer, tokens) for tokens, _ in prompts]
        return Generation(generator, streams, cancel, self._idle.append)

    def _native_prompt(self, prompt: Prompt, options: Options) -> _NativePrompt:
        if self._reads_features:
            features = _features(prompt)
            return self._first_tokens(features, options), features
        if isinstance(prompt, str):
            # A base model writes freely after its start token alone.
            ids = self.encode(prompt) or token_ids(self._settings, "bos_token_id")
        elif isinstance(prompt, Set | Mapping):
            raise TypeError(
                "the prompt must be text or a list of token ids. For messages, use chat"
            )
        else:
            is_row = isinstance(prompt, np.ndarray) and prompt.ndim == 2 and len(prompt) == 1
            ids = _integers(np.ravel(prompt) if is_row else prompt, "the prompt")
        if not self._has_encoder:
            return ids, None
        if len(ids) > self.context_length:
            raise Error(
                f"the prompt has {len(ids)} tokens, but the model's context length is "
                f"{self.context_length}. Shorten it",
                "limit",
            )
        source = np.array(ids, np.int64)
        return self._first_tokens(source, options), source

    def _first_tokens(self, source: NDArray[Any], options: Options) -> list[int]:
        """What the decoder of an encoder-decoder model starts with."""
        if (whisper := self._whisper) is None:
            ids = partial(token_ids, self._settings)
            start = ids("decoder_start_token_id") or ids("bos_token_id")
            return [*start, *ids("forced_bos_token_id")]
        language = options.get("language")
        if not whisper.must_detect(language):
            return whisper.prompt(language, options.get("task"))
        settings = _DEFAULTS | {"max_tokens": 1, "suppressed": whisper.all_but_languages()}
        detection = self._start([([whisper.start], source)], settings, options.get("cancel"))
        return whisper.prompt(next(detection).id, options.get("task"))


def load(
    folder: PathLike,
    *,
    threads: int = 0,
    device: str | None = None,
    precision: str | None = None,
    variant: str | None = None,
    context_length: int | None = None,
    on_notice: Callable[[str], object] | None = None,
) -> Model:
    """Opens a folder that onnxruntime-genai's model builder or optimum has written.

    Args:
        folder: It has the ONNX files, tokenizer.json, and genai_config.json or config.json.
        threads, device, precision, on_notice: As for `ferrule.build`.
        variant: Chooses among several exports: "q4" takes model_q4.onnx.
        context_length: In place of the one that the folder states.
    """
    if (
        context_length is not None
        and not 0 < _whole(context_length, "context_length") <= _UNLIMITED
    ):
        raise Error(f"context_length is {context_length}, but must be positive")
    pool = _core.ThreadPool(threads)
    with notices(on_notice) as notice:

        def build(path: Path) -> _core.Engine:
            return opening_with_wheels(
                partial(_core.build_decoder, str(path), precision or "", device or "", notice, pool)
            )

        return Model(Path(path_text(folder)), variant, context_length, build)


def _whole(given: Any, name: str) -> int:
    try:
        return operator.index(given)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {given!r:.60}") from None


def _integers(given: Any, name: str, least: int = -_UNLIMITED, limit: int = 2**63) -> list[int]:
    try:
        if isinstance(given, bytes):
            raise TypeError
        ids = [operator.index(each) for each in given]
    except TypeError:
        raise TypeError(f"{name} must be a list of token ids, not {given!r:.60}") from None
    for each in ids:
        if not least <= each < limit:
            raise Error(f"{name} has the token id {each}, which is out of range")
    return ids


def _features(prompt: Prompt) -> NDArray[Any]:
    features = np.asarray(prompt)
    if features.dtype.kind != "f":
        raise TypeError("this model reads features, not text. Give generate an array of floats")
    is_batch_of_one = features.ndim >= 3 and len(features) == 1
    return features[0] if is_batch_of_one else features
