"""ALBERT's tokenizer: clean the text, then let sentencepiece cut it into pieces."""

import unicodedata
from pathlib import Path

from sentencepiece import SentencePieceProcessor

import hub
from errors import InputError

VOCABULARY = "spiece.model"
WORD_START = "▁"  # sentencepiece's mark for the space before a word


def normalize(text: str) -> str:
    """Make text look like ALBERT's pre-training text: plain quotes, no accents, lower case."""
    text = " ".join(text.split()).replace("``", '"').replace("''", '"')
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)  # é becomes e and a combining accent
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return text.lower()


class Tokenizer:
    def __init__(self, path: Path) -> None:
        try:
            self.pieces = SentencePieceProcessor(model_file=str(path))
        except RuntimeError as error:
            raise InputError(f"{path}: not a sentencepiece model") from error
        # The paper's [OPT] is BERT's [unused1]. English ALBERT has no unused token: [MASK] serves.
        special = [self.pieces.piece_to_id(name) for name in ("[CLS]", "[SEP]", "[MASK]")]
        if self.pieces.unk_id() in special:
            raise InputError(f"{path}: the vocabulary lacks [CLS], [SEP] or [MASK]")
        self.cls_id, self.sep_id, self.opt_id = special

        # ALBERT never saw a number glued to its comma, though the vocabulary has such pieces.
        self.resplit = {
            i: self.split_comma(piece)
            for i, piece in enumerate(self.pieces.id_to_piece(list(range(len(self)))))
            if piece.endswith(",") and piece[-2:-1].isdigit()
        }

    def __len__(self) -> int:
        return self.pieces.get_piece_size()

    def split_comma(self, piece: str) -> list[int]:
        """The ids that replace a piece such as `▁1931,`: those of `▁1931` and `,`."""
        parts = self.pieces.encode(piece[:-1].removeprefix(WORD_START), out_type=str)
        if not piece.startswith(WORD_START):  # mid-word: take off the mark that encode added
            parts[0] = parts[0].removeprefix(WORD_START)
        return [self.pieces.piece_to_id(part) for part in [*parts, ","] if part]

    def encode(self, text: str) -> list[int]:
        """Token ids, none of them special: `[SEP]` typed in the text is five ordinary letters."""
        ids = self.pieces.encode(normalize(text))
        return [part for i in ids for part in self.resplit.get(i, (i,))]

    def save(self, folder: Path) -> None:
        (folder / VOCABULARY).write_bytes(self.pieces.serialized_model_proto())


def load(name_or_folder: str | Path) -> Tokenizer:
    return Tokenizer(hub.find(name_or_folder, VOCABULARY))
