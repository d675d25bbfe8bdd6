"""Find a trained reader, in a folder or on the hub, and say what it is without loading it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nanomrc.errors import InputError
from nanomrc.files import read_json
from nanomrc.flags import dashed
from nanomrc.pretrained import hub, vocabulary
from nanomrc.runs.folder import BEST, check_version, read_record, seed_runs
from nanomrc.terminal import warn

CLS_HEADS = ["cls", "cls-no-segments", "cls-one-text"]  # the ways to feed `transformers`' head


@dataclass(frozen=True)
class Checkpoint:
    """Where it is, and our keys of its config.json. The defaults are for `transformers`'."""

    source: str
    head: str
    head_settings: dict[str, Any] = field(default_factory=dict)
    system: str = "reader"
    reads: str = "passage"
    max_len: int | None = None
    window: int | None = None  # from format version 5
    selector: Any = None


def find(name: str, heads: Mapping[str, dict[str, Any]], head: str | None = None) -> Checkpoint:
    """`name` is a checkpoint, a run folder with one in best/, or a name on the hub.

    `heads` has each head's own settings. `head` is the user's choice, where the files name none.
    """
    folder = Path(name)
    if not folder.is_dir() and (folder.parent.is_dir() or len(folder.parts) != 2):
        raise InputError(f"{name}: no such folder")  # a mistyped runs/NAME is not for the hub
    runs = seed_runs(folder)
    if runs:
        raise InputError(f"{name}: holds several seeds; give one, such as {min(runs.values())}")
    source = str(folder / BEST) if (folder / BEST).is_dir() else name
    if Path(source).is_dir() and not Path(source, "config.json").is_file():
        raise InputError(f"{name}: is neither a run folder with best/ nor a checkpoint")

    config = hub.config_of(source)
    if "ForMultipleChoice" in str(config.get("architectures")) and "head" not in config:
        found = Checkpoint(source, head if head in CLS_HEADS else usual_head(source, config))
    else:
        found = ours(source, config, heads)
    if head and head != found.head:
        raise InputError(f"--head {head} conflicts with {name}, which has its own ({found.head})")
    return found


def usual_head(source: str, config: dict[str, Any]) -> str:
    """What the checkpoint's own tokenizer would give it, for a pair of texts."""
    inputs = vocabulary.find(source).config.get("model_input_names")
    if inputs:
        has_segments = "token_type_ids" in inputs
    else:  # from version 5, ALBERT's tokenizer leaves them out
        major = str(config.get("transformers_version", "4")).partition(".")[0]
        has_segments = config.get("model_type") != "albert" or major in ("2", "3", "4")
    return "cls" if has_segments and config.get("type_vocab_size") != 1 else "cls-no-segments"


def ours(source: str, config: dict[str, Any], heads: Mapping[str, dict[str, Any]]) -> Checkpoint:
    if "format_version" in config:
        check_version(source, config)
    if not config.keys() >= {"format_version", "system", "head", "reads", "max_len"}:
        cause = "has no trained multiple-choice head; train one with train.py --model"
        raise InputError(f"{source}: {cause}")
    for key, known in {"head": list(heads), "reads": ["passage", "evidence"]}.items():
        if config[key] not in known:
            raise InputError(f"{source}: unknown {key} {config[key]!r}; we have {', '.join(known)}")
    defaults = heads[config["head"]]
    return Checkpoint(
        source=source,
        head=config["head"],
        head_settings={name: config.get(name, default) for name, default in defaults.items()},
        system=config["system"],
        reads=config["reads"],
        max_len=config["max_len"],
        window=config.get("window"),
        selector=config.get("selector"),
    )


def record_around(source: str) -> dict[str, Any]:
    """The record of a checkpoint's run, if that folder is still around it."""
    if Path(source).is_dir():
        with suppress(InputError):  # another program's results.json may lie beside it
            return read_record(Path(source).resolve().parent)
    return {}


def trained_on(source: str) -> set[str]:
    """The digests of a model's training questions. Before version 4, only its run had them."""
    holder = hub.config_of(source)
    if "head" in holder and "trained_on" not in holder:
        holder = record_around(source)
    return set(holder.get("trained_on", "").split())


def settings_from(given: dict[str, Any], find_reader: Callable[..., Checkpoint]) -> dict[str, Any]:
    """What follows from an --init, or from a --model that is a run or a checkpoint."""
    if "init" not in given:
        return encoder_of(Path(given["model"])) if "model" in given else {}
    saved = find_reader(given["init"], given.get("head"))
    if "model" in given:
        own = Path(saved.source).resolve()
        began_as = record_around(saved.source).get("settings", {}).get("model")
        if given["model"] == began_as or Path(given["model"]).resolve() in (own, own.parent):
            given = given | {"model": saved.source}
    fixed = {"model": saved.source, "head": saved.head, **saved.head_settings}
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise InputError(
                f"{dashed(name)} {given[name]} conflicts with --init {given['init']}, which "
                f"brings its own ({value}); leave one of them out"
            )
    return fixed


def encoder_of(model: Path) -> dict[str, Any]:
    folder = model if (model / "config.json").exists() else model / BEST
    config = folder / "config.json"
    if not config.is_file() or "head" not in read_json(config):
        return {}
    remedy = f"To go on from the whole reader, use --init {model}"
    warn(f"--model takes only the encoder of {folder}, so the head is new. {remedy}")
    return {"model": str(folder)}
