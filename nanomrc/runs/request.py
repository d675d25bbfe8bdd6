"""From the flags to the runs that they ask for: one for each seed, new or resumed."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from nanomrc import parallel
from nanomrc.errors import InputError
from nanomrc.files import write_json
from nanomrc.runs import checkpoint
from nanomrc.runs import folder as names
from nanomrc.runs.folder import FORMAT_VERSION, RECORD, SEEDS, read_record, seed_runs
from nanomrc.runs.record import BY_CONTENT, FREE, check_settings, checksums


class Request(NamedTuple):
    given: dict[str, Any]  # its flags
    saved: dict[str, Any]  # its settings, or its first seed's, if it is resumed
    began: dict[str, Any]  # its record, if it has begun


def requests(given: dict[str, Any]) -> Iterator[Request]:
    resume, seeds, out = given.pop("resume", False), given.pop("seed", []), given.pop("out", None)
    if resume is True and not out:
        raise InputError("--resume needs the run's folder: --resume runs/NAME")
    if isinstance(resume, str) and out and Path(out).resolve() != Path(resume).resolve():
        raise InputError("--resume and --out name different folders; a run goes on in its own")
    out = resume if isinstance(resume, str) else out
    folder = Path(out) if out else parallel.once(names.new_folder)(given.get("mode", "multitask"))
    runs = seed_runs(folder) if resume else {}
    first = next(filter(None, map(read_record, [folder, *runs.values()])), {}) if resume else {}
    if not first and resume and (resume is not True or not names.is_unused(folder)):
        cause = f"has no {RECORD}, so it cannot be resumed; eval.py still opens its checkpoints"
        raise InputError(f"{folder}: {cause if (folder / names.LOG).exists() else 'holds no run'}")
    if not first:
        names.check_unused(folder)
        runs = {}
        parallel.once((folder / SEEDS).unlink)(missing_ok=True)  # of a start that came to nothing

    reused = seed_runs(Path(given["reuse"])) if "reuse" in given else {}
    seeds = list(dict.fromkeys([*runs, *seeds])) or list(reused)
    several = len(seeds) > 1 or bool(runs)
    if several and first and not runs:
        raise InputError(f"{folder}: is the run of one seed, so it cannot take several")
    if several:
        parallel.once(write_json)(folder / SEEDS, dict(format_version=FORMAT_VERSION, seeds=seeds))
    try:
        for seed in seeds or [None]:
            run = folder / f"seed-{seed}" if several else folder
            began = read_record(run) if first else {}
            flags = given | {"out": str(run)} | ({} if seed is None else {"seed": seed})
            saved = saved_settings(run, began or first) if first else {}
            yield Request(flags, saved | ({"seed": seed} if several and saved else {}), began)
    finally:
        with suppress(OSError):
            if not out:
                folder.rmdir()  # only if nothing was written


def saved_settings(run: Path, record: dict[str, Any]) -> dict[str, Any]:
    found = checksums(record["settings"])
    if edited := {name for name, _ in found.items() ^ record.get("checksums", found).items()}:
        cause = f"has been edited since the run began, in {', '.join(sorted(edited))}"
        raise InputError(f"{run / RECORD}: {cause}; put that back, or start a new run")
    return record["settings"]


def resolve(request: Request, kind: type, presets: dict, heads: Collection[str]) -> Any:
    """Its settings: the preset's, then a resumed run's own, then the flags. None if it is done."""
    given, saved, began = request
    given = given | checkpoint.settings_from(given, heads)
    chosen = {"mode": "multitask", "preset": "quick"} | given | saved
    if (row := (chosen["mode"], chosen["preset"])) not in presets:
        raise InputError("--mode {} has no --preset {}".format(*row))
    values = asdict(kind(**presets[row]))
    if row == ("multitask", "paper") and len(given.get("data", [])) == 1:
        values["eval_every"] = 100  # Wan's interval for DREAM alone
    if "max_passage" in given:
        values["prefer_passage"] = 0
    can_compare = not began or "fingerprints" in began  # by content, once the data is read
    if saved:
        paths = BY_CONTENT | {name for name in ("init", "reuse") if saved.get(name)}
        free = FREE | paths if can_compare else FREE
        check_settings(f"{given['out']}: cannot resume", values | saved, given, free)
    if "accuracy" in began and not (can_compare and BY_CONTENT & given.keys()):
        return None
    if not (values | saved | given)["data"]:
        raise InputError("--preset paper needs --data for mskdts: a folder with ReCO, for one")
    return kind(**{name: (saved | given).get(name, value) for name, value in values.items()})
