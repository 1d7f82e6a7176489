"""Turns token ids into text as they come.

The stream of the package `tokenizers` does not serve: it repeats a prompt that ends in U+FFFD, and
raises an exception if a model writes a byte that is not valid UTF-8.
"""

from collections.abc import Sequence

from ferrule.text._tokenizer import Tokenizer

# What decoding makes of the bytes of a character that is not complete yet.
_INCOMPLETE = "\ufffd"
# How a vocabulary writes that character itself: at byte level, in fallback bytes, or as a piece.
_SPELLINGS = (_INCOMPLETE.encode().decode("latin-1"), "<0xEF><0xBF><0xBD>", _INCOMPLETE)


class TextStream:
    """A token's text depends on the one before, as a leading space does. So each is decoded after
    a context, whose own text is then taken off."""

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int]) -> None:
        self._decode = tokenizer.decode
        self._spell = tokenizer.spell
        self._letter = tokenizer.encode("a", add_special_tokens=False)
        self._has_text = bool(self._decode(prompt))
        self._pending: list[int] = []
        self._given = 0
        self._follow(prompt[-1:] if self._has_text else prompt)

    def step(self, token: int) -> str:
        self._pending.append(token)
        text = self._decode(self._context + self._pending)
        if not text.startswith(self._context_text):
            # An invalid byte spoils the valid ones before it, which have been given already.
            self._follow([])
            text = self._decode(self._context + self._pending)
        text = text[len(self._context_text) :]
        whole = self._without_incomplete(text)
        fresh = whole[self._given :]
        self._given = max(self._given, len(whole))
        if whole == text:
            self._has_text = self._has_text or bool(text)
            self._follow(self._pending if self._has_text else self._context + self._pending)
            self._pending, self._given = [], 0
        return fresh

    def _without_incomplete(self, text: str) -> str:
        spelled = self._spell(self._pending) if text.endswith(_INCOMPLETE) else ""
        if spelled.endswith(_SPELLINGS):
            return text
        if any(each in spelled for each in _SPELLINGS):
            # One token holds a real U+FFFD and the start of the next character.
            return text.removesuffix(_INCOMPLETE)
        return text.rstrip(_INCOMPLETE)

    def _follow(self, tokens: Sequence[int]) -> None:
        start = self._letter if self._has_text else []
        is_whole = _INCOMPLETE not in self._decode([*start, *tokens])
        self._context = [*start, *tokens] if is_whole else start
        self._context_text = self._decode(self._context)
