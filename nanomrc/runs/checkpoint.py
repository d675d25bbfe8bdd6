"""Find a trained reader, in a folder or on the hub, and say what it is without loading it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from nanomrc.errors import InputError, warn
from nanomrc.files import read_json
from nanomrc.flags import dashed
from nanomrc.pretrained import hub
from nanomrc.runs.folder import check_version, read_record, seed_runs


@dataclass(frozen=True)
class Checkpoint:
    """Where it is, and our keys of its config.json. The defaults are for `transformers`'."""

    source: str
    system: str = "reader"
    head: str = "cls"
    duma_layers: int = 1
    reads: str = "passage"
    max_len: int | None = None
    selector: Any = None


def find(name: str, heads: Collection[str]) -> Checkpoint:
    """`name` is a checkpoint, a run folder with one in best/, or a name on the hub."""
    folder = Path(name)
    if not folder.is_dir() and (folder.parent.is_dir() or len(folder.parts) != 2):
        raise InputError(f"{name}: no such folder")  # a mistyped runs/NAME is not for the hub
    if runs := seed_runs(folder):
        raise InputError(f"{name}: holds several seeds; give one, such as {min(runs.values())}")
    source = str(folder / "best") if (folder / "best").is_dir() else name
    is_bare = Path(source).is_dir() and not Path(source, "config.json").is_file()
    config = {} if is_bare else read_json(hub.find(source, "config.json"))
    if "ForMultipleChoice" in str(config.get("architectures")) and "head" not in config:
        warn(f"{name} does not record its layout; assuming passage, then question and option")
        return Checkpoint(source)
    if "format_version" in config:
        check_version(source, config)
    if not config.keys() >= {"format_version", "system", "head", "reads", "max_len"}:
        cause = "is neither a run folder with best/ nor a checkpoint"
        if config:
            cause = "has no trained multiple-choice head; train one with train.py --model"
        raise InputError(f"{name}: {cause}")
    for key, known in {"head": heads, "reads": ["passage", "evidence"]}.items():
        if config[key] not in known:
            raise InputError(f"{source}: unknown {key} {config[key]!r}; we have {', '.join(known)}")
    return Checkpoint(
        source, **{f.name: config[f.name] for f in fields(Checkpoint)[1:] if f.name in config}
    )


def record_around(source: str) -> dict[str, Any]:
    """The record of a checkpoint's run, if that folder is still around it."""
    with suppress(InputError):  # another program's results.json may lie beside it
        return read_record(Path(source).resolve().parent) if Path(source).is_dir() else {}
    return {}


def trained_on(source: str) -> set[str]:
    """The digests of a model's training questions. Before version 4, only its run had them."""
    config = read_json(hub.find(source, "config.json"))
    holder = config if "trained_on" in config or "head" not in config else record_around(source)
    return set(holder.get("trained_on", "").split())


def settings_from(given: dict[str, Any], heads: Collection[str]) -> dict[str, Any]:
    """What follows from an --init, or from a --model that is a run or a checkpoint."""
    if "init" not in given:
        model = Path(given.get("model", "?"))
        folder = model if (model / "config.json").exists() else model / "best"
        if not (folder / "config.json").is_file() or "head" not in read_json(
            folder / "config.json"
        ):
            return {}
        remedy = f"To go on from the whole reader, use --init {model}"
        warn(f"--model takes only the encoder of {folder}, so the head is new. {remedy}")
        return {"model": str(folder)}
    saved = find(given["init"], heads)
    fixed = dict(model=saved.source, head=saved.head, duma_layers=saved.duma_layers)
    began_as = record_around(saved.source).get("settings", {}).get("model")
    own = Path(saved.source).resolve()
    for name in fixed.keys() & given.keys():
        is_model = name == "model" and Path(given[name]).resolve() in (own, own.parent)
        if not is_model and given[name] != (began_as if name == "model" else fixed[name]):
            raise InputError(
                f"{dashed(name)} {given[name]} conflicts with --init {given['init']}, which "
                f"brings its own ({fixed[name]}); leave one of them out"
            )
    return fixed
