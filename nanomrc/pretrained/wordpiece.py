"""WordPiece, the tokenizer of BERT and of Chinese ALBERT.

Split the text into words, then cut each word into the longest pieces that the vocabulary has:
"unaffable" becomes `una` `##ffa` `##ble`. Each Chinese character is a word of its own.
"""

import re
import string
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.pretrained import vocabulary

LONGEST_WORD = 100  # BERT calls anything longer unknown
CHINESE = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0002a6df\U0002a700-\U0002b81f\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
)


def is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character).startswith("P")


@cache
def clean(character: str, lower_case: bool, strip_accents: bool, part_chinese: bool) -> str:
    """What one character becomes. Spaces around it make it a word."""
    if character in "\t\n\r":
        return " "
    if character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cf", "Co"):
        return ""  # control codes, and others that do not show
    text = f" {character} " if part_chinese and CHINESE.match(character) else character
    if strip_accents:
        letters = unicodedata.normalize("NFD", text)
        text = "".join(c for c in letters if unicodedata.category(c) != "Mn")
    if lower_case:
        text = text.lower()
    return "".join(f" {c} " if is_punctuation(c) else c for c in text)


class WordPiece:
    def __init__(self, found: vocabulary.Found) -> None:
        self.file = found.content
        try:
            # Not splitlines() or strip(): the Chinese vocabulary has U+2028 as a token.
            self.tokens = re.split("\r?\n", self.file.decode("utf-8-sig").rstrip("\r\n"))
            self.ids = {token: i for i, token in enumerate(self.tokens)}
            # Ids come from here, not from config.json: Chinese ALBERT's has the wrong ones.
            special = [self.ids[name] for name in ("[UNK]", "[CLS]", "[SEP]")]
            self.unk_id, self.cls_id, self.sep_id = special
            self.opt_id = self.ids["[unused1]" if "[unused1]" in self.ids else "[MASK]"]
        except (UnicodeDecodeError, KeyError) as error:
            raise InputError(
                f"{found.path}: not a WordPiece vocabulary with [UNK], [CLS], [SEP] and [MASK]"
            ) from error

        no_capitals = self.ids.keys().isdisjoint(string.ascii_uppercase)
        self.settings: dict[str, Any] = {"do_lower_case": no_capitals, "strip_accents": None}
        self.settings |= found.settings("do_lower_case", "strip_accents", "tokenize_chinese_chars")
        uncased = self.settings["do_lower_case"]
        strip_accents = self.settings["strip_accents"]
        self.part_chinese = self.settings.get("tokenize_chinese_chars", True)
        self.strip_accents = uncased if strip_accents is None else strip_accents
        # bert-base-chinese asks for no lower-casing, yet has no capitals: "DNA" would be unknown.
        self.lower_case = uncased or no_capitals
        self.cut = lru_cache(100_000)(self.pieces)

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> list[int]:
        """Token ids. `[SEP]` typed in the text is three words, since its brackets are split off."""
        rules = self.lower_case, self.strip_accents, self.part_chinese
        words = "".join([clean(character, *rules) for character in text]).split()
        return [i for word in words for i in self.cut(word)]

    def pieces(self, word: str) -> list[int]:
        if len(word) > LONGEST_WORD:
            return [self.unk_id]
        ids: list[int] = []
        while word:
            prefix = "##" if ids else ""
            end = len(word)
            while end and prefix + word[:end] not in self.ids:
                end -= 1
            if not end:
                return [self.unk_id]  # the whole word, not just its rest
            ids.append(self.ids[prefix + word[:end]])
            word = word[end:]
        return ids

    def piece(self, token: int) -> str:
        return self.tokens[token]

    def save(self, folder: Path) -> list[str]:
        """Gives the names of its files."""
        files.write_bytes(folder / vocabulary.WORDPIECE, self.file)
        files.write_json(folder / vocabulary.SETTINGS, self.settings)
        return [vocabulary.WORDPIECE, vocabulary.SETTINGS]
