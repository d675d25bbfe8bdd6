"""Text as a reader's vocabulary can spell it. What it cannot spell is refused."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.text.sentences import TYPOGRAPHY

OTHER_MODEL = "a --model for that language, such as google-bert/bert-base-chinese for Chinese"
UNUSUAL = re.compile("[^A-Za-z0-9 .,]")  # the only characters that can have a plainer form

# A tokenizer makes these ordinary digits, so 10³ would become 103, and 1½ would become 11/2.
POWER = re.compile("(?<=[\\w)])(?<![⁰¹²³⁴-⁹])(?=[⁺⁻]?[⁰¹²³⁴-⁹])")
SMALL_DIGITS = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞₀-₉])")
GREEK = re.compile("[µΆ-Ͽἀ-῾]+")
# Tokenizers take the stroke of ≠ for an accent, and would read =.
ALWAYS_NAMED = {"≠": " not equal to "}
NAMES = {"^": " to the power of "}  # where Unicode's own name would not help


def greek_name(letter: str) -> str:
    """Unicode says GREEK SMALL LETTER ALPHA."""
    plain = unicodedata.normalize("NFKD", letter)[0]
    name = unicodedata.name(plain, "").rpartition(" ")[2].lower()
    return name.replace("lamda", "lambda")


class Spelling:
    def __init__(self, encode: Callable[[str], list[int]], unk_id: int) -> None:
        self.encode = encode
        self.unk_id = unk_id
        self.plain = cache(self.plain_form)
        self.tokenize = lru_cache(256)(self.ids)  # several questions share each passage
        self.can_read = lru_cache(256)(self.knows_most_letters)

    def lacks(self, text: str) -> bool:
        return self.unk_id in self.encode(text)

    def plain_form(self, character: str) -> str:
        """ALBERT lacks ’, which becomes ', and ≥, which becomes its name."""
        if character in ALWAYS_NAMED:
            return ALWAYS_NAMED[character]
        if not self.lacks(character):
            return character
        if character in NAMES:
            return NAMES[character]
        parts = unicodedata.normalize("NFKD", character).translate(TYPOGRAPHY)
        plain = "".join(c for c in parts if unicodedata.category(c) not in ("Mn", "Cf"))
        if not self.lacks(plain):
            return plain
        is_symbol = unicodedata.category(character) in ("Sm", "Sc", "So")
        return f" {unicodedata.name(character).lower()} " if is_symbol else character

    def name_greek(self, found: re.Match) -> str:
        """One or two letters are symbols, as in α cells. More are a word of Greek."""
        letters = found[0]
        if len(letters) > 2 or not self.lacks(letters):
            return letters
        return f" {' '.join(map(greek_name, letters))} "

    def with_notation_spelt(self, text: str) -> str:
        if text.isascii():
            return text
        text = POWER.sub("^", text)
        text = SMALL_DIGITS.sub(" ", text)
        return GREEK.sub(self.name_greek, text)

    def ids(self, text: str) -> list[int]:
        text = self.with_notation_spelt(text)
        text = UNUSUAL.sub(lambda found: self.plain(found[0]), text)
        return self.encode(text)

    def knows_most_letters(self, text: str) -> bool:
        if text.isascii():
            return True
        known = unknown = 0
        for character, count in Counter(self.with_notation_spelt(text)).items():
            if character.isalpha() and self.lacks(self.plain(character)):
                unknown += count
            elif character.isalpha():
                known += count
        return known >= unknown

    def check(self, q: Question, passage: str) -> None:
        parts = {"passage": passage, "question": q.question, "options": " ".join(q.options)}
        for name, text in parts.items():
            if not self.can_read(text):
                cause = f"this model cannot read the {name} ({text[:20]!r})"
                raise InputError(f"{q.where}: {cause}; train a reader from {OTHER_MODEL}")
        if q.public:
            return
        seen: dict[tuple[int, ...], str] = {}
        for option in q.options:
            twin = seen.setdefault(tuple(self.tokenize(option)), option)
            if twin.split() != option.split():
                raise InputError(
                    f"{q.where}: the options {twin!r:.40} and {option!r:.40} are the same to this "
                    "model; reword one, or use a --model whose vocabulary tells them apart"
                )
