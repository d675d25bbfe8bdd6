"""Find a model's vocabulary and its tokenizer's settings, and refuse those that we lack."""

import base64
import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nanomrc import hub, storage
from nanomrc.errors import InputError

SENTENCEPIECE, WORDPIECE, SETTINGS = "spiece.model", "vocab.txt", "tokenizer_config.json"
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


def find(model: str | Path) -> Found:
    def optional(name: str) -> dict[str, Any]:
        return storage.read_json(path) if (path := hub.look_for(model, name)) else {}

    path = hub.find(model, SENTENCEPIECE, WORDPIECE, "tokenizer.json")
    config, whole = optional(SETTINGS), optional("tokenizer.json")
    for name, assumed in ASSUMED.items():
        if config.get(name) not in (None, assumed):
            raise InputError(
                f"{model}: the tokenizer's setting {name}={config[name]} is not supported"
            )
    try:
        added = [*whole.get("added_tokens", []), *config.get("added_tokens_decoder", {}).values()]
        texts = {token["content"] for token in added} | optional("added_tokens.json").keys()
        if texts := texts - set(SPECIAL):
            raise InputError(f"{model}: added tokens are not supported, and it has {min(texts)!r}")
        if path.name == "tokenizer.json":
            return converted(path, whole, config)
    except (LookupError, TypeError, AttributeError, struct.error) as error:
        raise InputError(f"{model}: its tokenizer's JSON is damaged ({error!r})") from error
    content = path.read_bytes()
    if path.name == SENTENCEPIECE and 3 not in field_numbers(
        content
    ):  # the last part of a whole one
        raise InputError(f"{path}: cut short, or not a sentencepiece model")
    return Found(path, path.name == SENTENCEPIECE, content, config)


def converted(path: Path, whole: dict[str, Any], config: dict[str, Any]) -> Found:
    """`transformers` 5 saves only tokenizer.json. Make the older file from it."""
    kind, entries, cleaning = (
        whole["model"].get("type"),
        whole["model"]["vocab"],
        whole["normalizer"] or {},
    )
    if isinstance(entries, dict) and kind in ("WordPiece", None):
        names = dict(
            do_lower_case="lowercase",
            strip_accents="strip_accents",
            tokenize_chinese_chars="handle_chinese_chars",
        )
        config = {ours: cleaning.get(theirs) for ours, theirs in names.items()} | config
        by_id = {i: token for token, i in entries.items()}
        lines = [by_id.get(i, "") for i in range(max(by_id) + 1)]
        return Found(path, False, "\n".join(lines).encode(), config)
    if kind not in ("Unigram", None):
        raise InputError(f"{path}: is a {kind} tokenizer, not ALBERT's Unigram or BERT's WordPiece")
    steps = {step["type"]: step for step in cleaning.get("normalizers", [])}
    config = {
        "do_lower_case": "Lowercase" in steps,
        "keep_accents": "StripAccents" not in steps,
    } | config
    content = b""
    for i, (piece, score) in enumerate(entries):  # ordinary (1), unknown (2), or never in text (3)
        use = 2 if i == whole["model"]["unk_id"] else 3 if piece in SPECIAL else 1
        content += field(
            1, field(1, piece.encode()) + b"\x15" + struct.pack("<f", score) + bytes([24, use])
        )
    table = base64.b64decode(steps.get("Precompiled", {}).get("precompiled_charsmap", ""))
    return Found(path, True, content + field(2, b"") + field(3, field(2, table)), config)


# A sentencepiece model is a protocol buffer: fields of a number, a length, and that many bytes.
# The length takes seven bits a byte. Its fields are 1, a piece; 2, training; and 3, cleaning.


def field(number: int, content: bytes) -> bytes:
    head, size = [number << 3 | 2], len(content)
    while size > 127:
        head, size = [*head, size & 127 | 128], size >> 7
    return bytes([*head, size]) + content


def field_numbers(content: bytes) -> set[int]:
    numbers, stream = set(), io.BytesIO(content)
    while tag := stream.read(1):
        size = shift = 0
        while (byte := ord(stream.read(1) or b"\0")) > 127:
            size, shift = size | (byte & 127) << shift, shift + 7
        numbers.add(tag[0] >> 3)
        stream.read(min(len(content), size | byte << shift))
    return numbers
