"""Turns messages into a prompt. A template comes with a model, so it runs in Jinja's sandbox."""

import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ferrule._errors import Error
from ferrule.text._folder import read_json, read_text
from ferrule.text._tokenizer import Tokenizer

Messages = Iterable[Mapping[str, Any]]

# Templates are written for transformers, which always defines these.
_USUAL_VARIABLES = {"add_generation_prompt": True, "tools": None, "documents": None}
# These tags only mark the assistant's part, for training.
_GENERATION_TAGS = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class ChatTemplate:
    def __init__(self, folder: Path, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        specials = tokenizer.special_texts
        self._beginnings = tuple({text[:end] for text in specials for end in range(1, len(text))})
        config = read_json(folder / "special_tokens_map.json")
        config |= read_json(folder / "tokenizer_config.json")
        self._tokens = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in config.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        self._path, source = find_template(folder)
        if source is None:
            raise Error(
                f"{folder} lacks the file chat_template.jinja, and tokenizer_config.json has no "
                "chat_template. Use generate, or a model that is tuned for chat",
                "file",
            )
        source = _GENERATION_TAGS.sub(
            lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source
        )
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, strftime_now=_format_now)
        try:
            self._template = environment.from_string(source)
        except (TemplateError, RecursionError) as error:
            raise Error(
                f"the chat template in {self._path} is not valid: {error}", "file"
            ) from None

    def stop_tokens(self) -> list[int]:
        """An instruction-tuned model may end its turn with another token than its base does."""
        found = self._tokenizer.id_of(self._tokens.get("eos_token") or "")
        return [] if found is None else [found]

    def encode(self, messages: Messages, variables: Mapping[str, Any]) -> list[int]:
        messages = list(messages)
        if not all(isinstance(message, Mapping) and "role" in message for message in messages):
            raise TypeError('messages must be like [{"role": "user", "content": "Hello"}]')
        if not messages:
            raise Error("there are no messages. Give at least one")
        cut = secrets.token_hex(16)
        given = self._tokens | _USUAL_VARIABLES | dict(variables)
        given["messages"] = self._with_cuts(messages, cut)
        try:
            text = self._template.render(given)
        except Exception as error:  # A template can raise whatever its operations do.
            raise Error(
                f"the chat template in {self._path} refuses the messages: {error}"
            ) from None
        first, *later = text.split(cut)
        ids = self._tokenizer.encode(first, add_special_tokens=False)
        return ids + [
            each for piece in later for each in self._tokenizer.encode_continuation(piece)
        ]

    def _with_cuts(self, value: Any, cut: str) -> Any:
        """A message that spells a control token must not end its turn, or start another's. So such
        text is cut after its first character, and the two sides are tokenized apart."""
        if isinstance(value, Mapping):
            return {key: self._with_cuts(item, cut) for key, item in value.items()}
        if not isinstance(value, str):
            is_list = isinstance(value, Sequence)
            return [self._with_cuts(item, cut) for item in value] if is_list else value
        for special in self._tokenizer.special_texts:
            value = value.replace(special, special[:1] + cut + special[1:])
        # The next part of the message could complete a control token.
        return value + cut if value.endswith(self._beginnings) else value


def find_template(folder: Path) -> tuple[Path, str | None]:
    if (path := folder / "chat_template.jinja").exists():
        return path, read_text(path)
    path = folder / "tokenizer_config.json"
    source = read_json(path).get("chat_template")
    if isinstance(source, list):
        named = (each for each in source if isinstance(each, dict))
        source = next((e.get("template") for e in named if e.get("name") == "default"), None)
    return path, source if isinstance(source, str) else None


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML, which models were not trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _format_now(pattern: str) -> str:
    return datetime.now().astimezone().strftime(pattern)
