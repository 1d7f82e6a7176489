"""Whisper's control tokens. They come from its tokenizer, since not every export lists them."""

import re
from collections.abc import Mapping

from ferrule._errors import Error, quoted
from ferrule.text._tokenizer import Tokenizer

_TASKS = ("transcribe", "translate")
# A model for English alone has the languages' tokens too, but was trained without them.
_MULTILINGUAL_VOCABULARY = 51_865


class WhisperTokens:
    def __init__(self, tokenizer: Tokenizer, vocabulary: int) -> None:
        names = (text[2:-2] for text in tokenizer.special_texts if re.fullmatch(r"<\|\w+\|>", text))
        ids = {name: token for name in names if (token := tokenizer.id_of(f"<|{name}|>"))}
        self.start = ids["startoftranscript"]
        self._no_timestamps = ids["notimestamps"]
        self._is_multilingual = vocabulary >= _MULTILINGUAL_VOCABULARY
        self._languages = {name: token for name, token in ids.items() if len(name) <= 3}
        self._tasks = {name: ids[name] for name in _TASKS}
        self._vocabulary = vocabulary

    def all_but_languages(self) -> list[int]:
        return sorted(set(range(self._vocabulary)) - set(self._languages.values()))

    def controls(self) -> list[int]:
        """The tokens that have no place in a transcript without timestamps."""
        return list(range(self.start, self._vocabulary))

    def must_detect(self, language: str | None) -> bool:
        return self._is_multilingual and language is None

    def prompt(self, language: str | int | None, task: str | None) -> list[int]:
        """`language` is a code such as "en", or its token."""
        if not self._is_multilingual:
            if language not in (None, "en") or task not in (None, "transcribe"):
                raise Error("this Whisper only transcribes English. Leave language and task out")
            return [self.start, self._no_timestamps]
        if not isinstance(language, int):
            language = _choice(self._languages, language, "language")
        chosen_task = _choice(self._tasks, task or "transcribe", "task")
        return [self.start, language, chosen_task, self._no_timestamps]


def whisper_tokens(tokenizer: Tokenizer, vocabulary: object) -> WhisperTokens | None:
    """None for any other model."""
    needed = ("startoftranscript", "notimestamps", *_TASKS)
    if not all(f"<|{name}|>" in tokenizer.special_texts for name in needed):
        return None
    if not isinstance(vocabulary, int) or not 0 < vocabulary < 2**24:
        raise Error(f"the model's configuration gives vocab_size as {vocabulary!r}", "file")
    return WhisperTokens(tokenizer, vocabulary)


def _choice(choices: Mapping[str, int], name: str | None, what: str) -> int:
    if name is None or name not in choices:
        raise Error(f'the model has no {what} "{name}". It has {quoted(choices)}')
    return choices[name]
