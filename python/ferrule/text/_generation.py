"""The tokens of a generation, as they come."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ferrule import _core
from ferrule.text._text_stream import TextStream


class Token(NamedTuple):
    id: int
    text: str
    """Whole characters: empty for a special token, and while a character is incomplete."""
    sequence: int
    """The number of its prompt in a batch."""


class Generation(Iterator[Token]):
    """An iterator of tokens. The model runs only while it is iterated."""

    __module__ = "ferrule.text"

    def __init__(
        self,
        generator: _core.Generator,
        streams: Sequence[TextStream],
        cancel: threading.Event | None,
        give_back: Callable[[_core.Generator], None],
    ) -> None:
        self._generator = generator
        self._streams = streams
        self._cancel = cancel
        self._ready: deque[Token] = deque()
        self._texts: list[list[str]] = [[] for _ in streams]
        self._progress = generator.progress()
        self._release = weakref.finalize(self, give_back, generator)
        self._lock = threading.Lock()

    def __next__(self) -> Token:
        with self._lock:
            if not self._ready and self._release.alive:
                self._step()
            if not self._ready:
                raise StopIteration
            return self._ready.popleft()

    def _step(self) -> None:
        try:
            pairs = self._generator.next(self._cancel)
        except BaseException:
            self._release()
            raise
        self._progress = self._generator.progress()
        for sequence, token_id in pairs:
            text = self._streams[sequence].step(token_id)
            self._texts[sequence].append(text)
            self._ready.append(Token(token_id, text, sequence))
        if all(self._progress[0]):
            self._release()

    def close(self) -> None:
        """Stops early, so that the next generation can reuse the cache."""
        with self._lock:
            self._ready.clear()
            self._release()

    def texts(self) -> list[str]:
        """Runs to the end, and returns the whole text of each sequence."""
        deque(self, maxlen=0)
        return ["".join(pieces) for pieces in self._texts]

    def text(self) -> str:
        """The same for the first sequence."""
        return next(iter(self.texts()), "")

    @property
    def endings(self) -> list[str | None]:
        """Why each sequence ended: "stop_token", "max_tokens", "context_length", or None."""
        return [ending or None for ending in self._progress[0]]

    @property
    def computed_tokens(self) -> int:
        """The tokens of the prompts that have been computed."""
        return self._progress[1]

    @property
    def reused_tokens(self) -> int:
        """The tokens of the prompts that the cache held already."""
        return self._progress[2]

    @property
    def guessed_tokens(self) -> int:
        """The new tokens that speculation guessed."""
        return self._progress[3]
