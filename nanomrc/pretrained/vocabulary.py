"""Find a model's vocabulary and its tokenizer's settings, and refuse those that we lack."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto

from nanomrc.errors import InputError
from nanomrc.files import read_json
from nanomrc.pretrained import hub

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
    others = (SETTINGS, "added_tokens.json")
    path = hub.find(model, SENTENCEPIECE, WORDPIECE, "tokenizer.json", beside=others)

    def optional(name: str) -> dict[str, Any]:
        return read_json(path.with_name(name)) if path.with_name(name).is_file() else {}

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
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{model}: its tokenizer's JSON is damaged ({error!r})") from error
    return Found(path, path.name == SENTENCEPIECE, path.read_bytes(), config)


def converted(path: Path, whole: dict[str, Any], config: dict[str, Any]) -> Found:
    """`transformers` 5 saves only tokenizer.json. Make the older file from it."""
    kind, entries = whole["model"].get("type"), whole["model"]["vocab"]
    cleaning = whole["normalizer"] or {}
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
    implied = dict(do_lower_case="Lowercase" in steps, keep_accents="StripAccents" not in steps)
    model = ModelProto(trainer_spec={})
    for i, (piece, score) in enumerate(entries):
        use = "UNKNOWN" if i == whole["model"]["unk_id"] else "NORMAL"
        use = "CONTROL" if piece in SPECIAL and use == "NORMAL" else use  # never found in text
        model.pieces.add(piece=piece, score=score, type=use)
    table = steps.get("Precompiled", {}).get("precompiled_charsmap", "")
    model.normalizer_spec.precompiled_charsmap = base64.b64decode(table)
    return Found(path, True, model.SerializeToString(), implied | config)
