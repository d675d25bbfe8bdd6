"""Text as a reader's vocabulary can spell it. What it cannot spell is refused."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

from nanomrc.errors import InputError
from nanomrc.question import TYPOGRAPHY, Question

OTHER_MODEL = "a --model for that language, such as google-bert/bert-base-chinese for Chinese"


class Spelling:
    def __init__(self, encode: Callable[[str], list[int]], unk_id: int) -> None:
        self.encode, self.unk_id = encode, unk_id
        self.plain = cache(self.plain_form)
        self.tokenize = lru_cache(256)(self.ids)  # several questions share each passage
        self.can_read = lru_cache(256)(self.knows_most_letters)

    def lacks(self, text: str) -> bool:
        return self.unk_id in self.encode(text)

    def plain_form(self, character: str) -> str:
        """ALBERT lacks ’, which becomes ', and ≥, which becomes its name."""
        if character == "≠":  # tokenizers take its stroke for an accent, and would read =
            return " not equal to "
        if not self.lacks(character):
            return character
        parts = unicodedata.normalize("NFKD", character).translate(TYPOGRAPHY)
        plain = "".join(c for c in parts if unicodedata.category(c) not in ("Mn", "Cf"))
        if not self.lacks(plain):
            return plain
        is_symbol = unicodedata.category(character) in ("Sm", "Sc", "So")
        return f" {unicodedata.name(character).lower()} " if is_symbol else character

    def ids(self, text: str) -> list[int]:
        return self.encode(text.translate({ord(c): self.plain(c) for c in set(text)}))

    def knows_most_letters(self, text: str) -> bool:
        if text.isascii():
            return True
        letters = [(c, n) for c, n in Counter(text).items() if c.isalpha()]
        return sum(-n if self.lacks(self.plain(c)) else n for c, n in letters) >= 0

    def check(self, q: Question, passage: str) -> None:
        parts = {"passage": passage, "question": q.question, "options": " ".join(q.options)}
        for name, text in parts.items():
            if not self.can_read(text):
                cause = f"this model cannot read the {name} ({text[:20]!r})"
                raise InputError(f"{q.where}: {cause}; train a reader from {OTHER_MODEL}")
        seen: dict[tuple[int, ...], str] = {}
        for option in [] if q.public else q.options:  # a public set is taken as it was published
            twin = seen.setdefault(tuple(self.tokenize(option)), option)
            if twin.split() != option.split():
                raise InputError(
                    f"{q.where}: the options {twin!r:.40} and {option!r:.40} are the same to this "
                    "model; reword one, or use a --model whose vocabulary tells them apart"
                )
