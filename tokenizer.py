"""English ALBERT's tokenizer: clean the text, then let sentencepiece cut it into pieces.

`load` gives this one or WordPiece, whichever the model has a vocabulary for.
"""

import unicodedata
from pathlib import Path

from google.protobuf.message import DecodeError
from sentencepiece import SentencePieceProcessor

from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.pretrained import spiece, vocabulary
from nanomrc.pretrained.wordpiece import WordPiece


def normalize(text: str, do_lower_case: bool = True, keep_accents: bool = False) -> str:
    """Make text look like ALBERT's pre-training text: plain quotes, no accents, lower case."""
    text = " ".join(text.split()).replace("``", '"').replace("''", '"')
    if not keep_accents and not text.isascii():
        letters = unicodedata.normalize("NFKD", text)  # é becomes e and a combining accent
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return text.lower() if do_lower_case else text


def without_digit_commas(file: bytes) -> SentencePieceProcessor:
    """A sentencepiece model that gives `▁1931` `,` where the file would give `▁1931,`.

    ALBERT never saw a piece that ends in a digit and a comma, though its vocabulary has them.
    Sentencepiece picks the split whose pieces' scores add up highest, so a very low score rules
    a piece out.
    """
    model = spiece.Model.FromString(file)
    if not model.HasField("normalizer_spec"):  # the last part of a whole file
        raise DecodeError
    for entry in model.pieces:
        if entry.piece.endswith(",") and entry.piece[-2:-1].isdigit():
            entry.score -= 100
    return SentencePieceProcessor(model_proto=model.SerializeToString())


class SentencePiece:
    def __init__(self, found: vocabulary.Found) -> None:
        self.file = found.content
        self.settings = found.settings("do_lower_case", "keep_accents")
        try:
            self.pieces = without_digit_commas(self.file)
            # The paper's [OPT] is BERT's [unused1]. English ALBERT has none, so [MASK] serves.
            special = [self.pieces.piece_to_id(name) for name in ("[CLS]", "[SEP]", "[MASK]")]
        except (DecodeError, RuntimeError) as error:
            raise InputError(f"{found.path}: cut short, or not a sentencepiece model") from error
        self.unk_id = self.pieces.unk_id()
        if self.unk_id in special:
            raise InputError(f"{found.path}: the vocabulary lacks [CLS], [SEP] or [MASK]")
        self.cls_id, self.sep_id, self.opt_id = special

    def __len__(self) -> int:
        return self.pieces.get_piece_size()

    def encode(self, text: str) -> list[int]:
        """Token ids, none of them special: `[SEP]` typed in the text is five ordinary letters."""
        return self.pieces.encode(normalize(text, **self.settings))

    def piece(self, token: int) -> str:
        return self.pieces.id_to_piece(token).removeprefix("▁")

    def save(self, folder: Path) -> list[str]:
        """Gives the names of its files."""
        files.write_bytes(folder / vocabulary.SENTENCEPIECE, self.file)
        if not self.settings:
            return [vocabulary.SENTENCEPIECE]
        files.write_json(folder / vocabulary.SETTINGS, self.settings)
        return [vocabulary.SENTENCEPIECE, vocabulary.SETTINGS]


Tokenizer = SentencePiece | WordPiece


def load(name_or_folder: str | Path) -> Tokenizer:
    found = vocabulary.find(name_or_folder)
    return SentencePiece(found) if found.is_sentencepiece else WordPiece(found)
