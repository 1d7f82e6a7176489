"""The package `tokenizers`, in version 1 or in the older one that transformers pins."""

from collections.abc import Sequence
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
            is_compiled = hasattr(read, "compile")
            # A file may ask for these, and a prompt must never be cut or padded unasked.
            if is_compiled:
                read.truncation = read.padding = None
            else:
                read.no_truncation()
                read.no_padding()
            self._native = read.compile() if is_compiled else read
        except Exception as error:  # The package raises nothing more specific.
            raise Error(f"{path} is not a tokenizer: {error}. Copy it again", "file") from None
        added = self._native.added_tokens if is_compiled else read.get_added_tokens_decoder()
        self.special_texts: list[str] = [each.content for each in added.values() if each.special]

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"the text must be a str, not {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            near = text[max(error.start - 10, 0) : error.end]
            raise Error(f"the text is not valid Unicode at {near!a}. Give it in UTF-8") from None
        encoding = self._native.encode(text, add_special_tokens=add_special_tokens)
        return [int(each) for each in encoding.ids]

    def encode_continuation(self, text: str) -> list[int]:
        """Without the space that SentencePiece puts before a text."""
        before, both = (self.encode(each, False) for each in ("\n", "\n" + text))
        is_apart = both[: len(before)] == before
        return both[len(before) :] if is_apart else self.encode(text, False)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._native.decode(list(ids), skip_special_tokens=True))

    def spell(self, ids: Sequence[int]) -> str:
        """The tokens as the vocabulary writes them, where each byte can still be seen."""
        return "".join(self._native.id_to_token(each) or "" for each in ids)

    def id_of(self, token: str) -> int | None:
        found: int | None = self._native.token_to_id(token)
        return found
