"""The package `tokenizers`, in version 1 or in the older one that transformers pins."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers

from ferrule._errors import Error
from ferrule.text._folder import read_text


class Tokenizer:
    def __init__(self, path: Path) -> None:
        content = read_text(path)
        try:
            read: Any = tokenizers.Tokenizer.from_str(content)
            self._is_compiled = hasattr(read, "compile")
            # A file may ask for these, and a prompt must never be cut or padded unasked.
            if self._is_compiled:
                read.truncation = read.padding = None
            else:
                read.no_truncation()
                read.no_padding()
            self._native = read.compile() if self._is_compiled else read
        except Exception as error:  # The package raises nothing more specific.
            raise Error(f"{path} is not a tokenizer: {error}. Copy it again", "file") from None
        added = self._native.added_tokens if self._is_compiled else read.get_added_tokens_decoder()
        self.special_texts: list[str] = [each.content for each in added.values() if each.special]

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the text is not valid Unicode at position {error.start}") from None
        encoding = self._native.encode(text, add_special_tokens=add_special_tokens)
        return [int(each) for each in encoding.ids]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._native.decode(list(ids), skip_special_tokens=True))

    def id_of(self, token: str) -> int | None:
        found: int | None = self._native.token_to_id(token)
        return found

    def stream(self, context: Sequence[int]) -> Callable[[int], str | None]:
        """A function from each next id to its text, which waits for whole characters."""
        step: Callable[[int], str | None]
        if self._is_compiled:
            step = self._native.decode_stream(list(context), skip_special_tokens=True).step
        else:
            decoders: Any = tokenizers.decoders
            step = partial(decoders.DecodeStream(list(context), True).step, self._native)
        return step
