"""Find a model's vocabulary and its tokenizer's settings, and refuse those that we lack."""

import base64
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from nanomrc.errors import InputError
from nanomrc.files import read_json
from nanomrc.pretrained import hub, spiece

SENTENCEPIECE, WORDPIECE = "spiece.model", "vocab.txt"
WHOLE, SETTINGS, ADDED = "tokenizer.json", "tokenizer_config.json", "added_tokens.json"
ASSUMED = {
    "do_basic_tokenize": True,
    "never_split": [],
    "add_prefix_space": True,
    "remove_space": True,
}
SPECIAL = ["<pad>", "<unk>", "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


@dataclass(frozen=True)
class Found:
    path: Path
    is_sentencepiece: bool
    content: bytes  # as spiece.model or vocab.txt would hold it
    config: dict[str, Any]

    def settings(self, *names: str) -> dict[str, Any]:
        return {name: self.config[name] for name in names if self.config.get(name) is not None}

    @property
    def checksum(self) -> str:
        return str(zlib.crc32(self.content))

    def whole_pieces(self) -> set[str]:
        """Those that are never joined to a neighbour, which `transformers` calls added tokens."""
        with suppress(DecodeError):  # the tokenizer will say that the file is damaged
            if self.is_sentencepiece:
                pieces = spiece.Model.FromString(self.content).pieces
                return {entry.piece for entry in pieces if entry.type > spiece.UNKNOWN}
        return set()


def find(model: str | Path) -> Found:
    try:
        config = hub.config_of(model)
    except hub.Absent:  # a tokenizer may stand alone
        config = {}
    if "base" in config:
        base = config["base"]
        found = find(base["model"])
        if found.checksum != base["vocabulary"]:
            raise InputError(f"{model}: was trained with another vocabulary than {base['model']}'s")
        return found
    if "vocabulary" in config:  # a checkpoint names its files, since another's may lie beside them
        paths = [hub.find(model, Path(name).name) for name in config["vocabulary"]]
        return read(model, paths[0], {path.name: read_json(path) for path in paths[1:]})
    kinds = [WORDPIECE, WHOLE]
    if config.get("model_type") != "bert":
        kinds.insert(0, SENTENCEPIECE)
    path = hub.find(model, *kinds, beside=(SETTINGS, ADDED))
    others = [path.with_name(name) for name in (WHOLE, SETTINGS, ADDED)]
    return read(model, path, {other.name: read_json(other) for other in others if other.is_file()})


def read(model: str | Path, path: Path, jsons: dict[str, dict]) -> Found:
    config, whole = jsons.get(SETTINGS, {}), jsons.get(WHOLE, {})
    for name, assumed in ASSUMED.items():
        if config.get(name) not in (None, assumed):
            cause = f"the tokenizer's setting {name}={config[name]} is not supported"
            raise InputError(f"{model}: {cause}")
    try:
        entries = [*whole.get("added_tokens", []), *config.get("added_tokens_decoder", {}).values()]
        added = {entry["content"] for entry in entries} | jsons.get(ADDED, {}).keys()
        if path.name != WHOLE:
            found = Found(path, path.name == SENTENCEPIECE, path.read_bytes(), config)
        elif isinstance(whole["model"]["vocab"], dict):
            found = as_wordpiece(path, whole, config)
        else:
            found = as_sentencepiece(path, whole, config, added)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{model}: its tokenizer's JSON is damaged ({error!r})") from error
    added -= set(SPECIAL)
    if added and added - found.whole_pieces():
        example = min(added - found.whole_pieces())
        raise InputError(f"{model}: added tokens are not supported, and it has {example!r}")
    return found


# ---- `transformers` 5 saves only tokenizer.json. These make the older files from it.


def check_kind(path: Path, whole: dict[str, Any], expected: str) -> None:
    kind = whole["model"].get("type")
    if kind not in (expected, None):
        raise InputError(f"{path}: is a {kind} tokenizer, not ALBERT's Unigram or BERT's WordPiece")


def as_wordpiece(path: Path, whole: dict[str, Any], config: dict[str, Any]) -> Found:
    check_kind(path, whole, "WordPiece")
    cleaning = whole["normalizer"] or {}
    implied = {
        "do_lower_case": cleaning.get("lowercase"),
        "strip_accents": cleaning.get("strip_accents"),
        "tokenize_chinese_chars": cleaning.get("handle_chinese_chars"),
    }
    by_id = {i: token for token, i in whole["model"]["vocab"].items()}
    lines = [by_id.get(i, "") for i in range(max(by_id) + 1)]
    return Found(path, False, "\n".join(lines).encode(), implied | config)


def as_sentencepiece(path: Path, whole: dict, config: dict, added: set[str]) -> Found:
    check_kind(path, whole, "Unigram")
    cleaning = whole["normalizer"] or {}
    steps = {step["type"]: step for step in cleaning.get("normalizers", [])}
    implied = {"do_lower_case": "Lowercase" in steps, "keep_accents": "StripAccents" not in steps}
    model = spiece.Model(trainer_spec=b"")
    for i, (piece, score) in enumerate(whole["model"]["vocab"]):
        if i == whole["model"]["unk_id"]:
            kind = spiece.UNKNOWN
        elif piece in SPECIAL:
            kind = spiece.CONTROL  # never found in text
        else:
            kind = spiece.USER_DEFINED if piece in added else spiece.NORMAL
        model.pieces.add(piece=piece, score=score, type=kind)
    table = steps.get("Precompiled", {}).get("precompiled_charsmap", "")
    model.normalizer_spec.precompiled_charsmap = base64.b64decode(table)
    return Found(path, True, model.SerializeToString(), implied | config)
