"""From the flags to the runs that they ask for: one for each seed, new or resumed.

Nothing here writes to a run's folder. That waits for every check, and for the lock.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nanomrc import parallel
from nanomrc.errors import InputError
from nanomrc.runs import record
from nanomrc.runs.folder import (
    LOG,
    RECORD,
    STATE,
    check_unused,
    is_finished,
    is_unused,
    new_folder,
    read_record,
    seed_runs,
)
from nanomrc.runs.record import BY_CONTENT, FREE, Record
from nanomrc.sets.sources import Corpus


@dataclass(frozen=True)
class Request:
    given: dict[str, Any]  # its flags, with its own seed and folder
    out: Path  # the folder that the user named
    seeds: list[int]  # all that have a run in there; or none, if it is this run's own
    began: Record  # its record, if it has begun
    first: Record  # that of the first run in `out`, if there is one

    @property
    def folder(self) -> Path:
        return Path(self.given["out"])

    @property
    def is_finished(self) -> bool:
        return is_finished(self.began)

    @property
    def names_files(self) -> bool:
        """Whether the flags name data or a model, to be compared with what the run began with."""
        return "fingerprints" in self.began and not BY_CONTENT.isdisjoint(self.given)

    def saved_settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """Its own, or its first seed's, or none. They must not differ from the `given` flags."""
        source = self.began or self.first
        if not source:
            return {}
        saved = dict(source["settings"])
        check_unedited(self.folder, source)
        if self.seeds:
            saved["seed"] = given["seed"]
        if isinstance(saved.get("document"), str):  # before version 5 there was only one
            saved["document"] = [saved["document"]]
        free = set(FREE)
        if "fingerprints" in source:  # these are compared by content, once the data is read
            free |= BY_CONTENT | {name for name in ("init", "reuse") if saved.get(name)}
        record.check_settings(f"{self.folder}: cannot resume", saved, given, free)
        return saved

    def goes_with(self, reuse: str | None, seed: int) -> Record:
        """The record of the run whose questions this one must have, if there is one."""
        if self.began or self.first or not reuse:
            return self.began or self.first
        return read_record(reused_run(reuse, seed))

    def check_content(self, model: str, sets: list[Corpus]) -> None:
        if self.began:
            record.check_content(f"{self.folder}: cannot resume", self.began, model, sets)
        elif self.first:
            what = f"{self.folder}: cannot join seed {self.first['settings']['seed']}"
            record.check_content(what, self.first, model, sets)

    def reusable(self, now: Record, sets: list[Corpus], may_differ: Collection[str]) -> Path | None:
        """The run that --reuse names, once checked. None if there is nothing left to take."""
        settings = now["settings"]
        if not settings["reuse"] or (self.began and (self.folder / STATE).exists()):
            return None
        source = reused_run(settings["reuse"], settings["seed"])
        other, what = read_record(source), f"{source}: cannot be reused"
        free = BY_CONTENT | FREE | {"preset", "reuse", *may_differ}
        record.check_settings(what, other["settings"], settings, free)
        record.check_content(what, other, settings["model"], sets)
        return source


def check_unedited(run: Path, saved: Record) -> None:
    found = record.checksums(saved["settings"])
    expected = saved.get("checksums", found)
    edited = sorted(name for name in found | expected if found.get(name) != expected.get(name))
    if edited:
        cause = f"has been edited since the run began, in {', '.join(edited)}"
        raise InputError(f"{run / RECORD}: {cause}; put that back, or start a new run")


def reused_run(reuse: str, seed: int) -> Path:
    source = seed_runs(Path(reuse)).get(seed, Path(reuse))
    other = read_record(source)
    if not is_finished(other) or "fingerprints" not in other or other["settings"]["seed"] != seed:
        cause = f"it holds no finished run of seed {seed}, from 0.6 or later"
        raise InputError(f"{source}: cannot be reused: {cause}")
    return source


def first_record(out: Path) -> Record:
    for folder in [out, *seed_runs(out).values()]:
        found = read_record(folder)
        if found:
            return found
    return {}


def requests(given: dict[str, Any]) -> Iterator[Request]:
    given = dict(given)
    resume = given.pop("resume", False)
    out = given.pop("out", None)
    if resume is True and not out:
        raise InputError("--resume needs the run's folder: --resume runs/NAME")
    if isinstance(resume, str):
        if out and Path(out).resolve() != Path(resume).resolve():
            raise InputError("--resume and --out name different folders; a run goes on in its own")
        if not first_record(Path(resume)):
            raise cannot_resume(Path(resume))
        out = resume
    if out:
        yield from requests_in(Path(out), given, bool(resume))
        return
    folder = parallel.once(new_folder)(given.get("mode", "multitask"))
    try:
        yield from requests_in(folder, given, False)
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if nothing was written


def cannot_resume(out: Path) -> InputError:
    if (out / LOG).exists():
        cause = f"has no {RECORD}, so it cannot be resumed; eval.py still opens its checkpoints"
        return InputError(f"{out}: {cause}")
    return InputError(f"{out}: holds no run")


def requests_in(out: Path, given: dict[str, Any], resume: bool) -> Iterator[Request]:
    first = first_record(out) if resume else {}
    if resume and not first and not is_unused(out):
        raise cannot_resume(out)
    if not first:
        check_unused(out)
    earlier = list(seed_runs(out)) if first else []
    seeds = list(dict.fromkeys(earlier + given.pop("seed", [])))
    reuse = given.get("reuse") or first.get("settings", {}).get("reuse")
    if not seeds and "reuse" in given:
        seeds = list(seed_runs(Path(reuse)))

    if len(seeds) < 2 and not earlier:
        own = {"seed": seeds[0]} if seeds else {}
        yield Request(given | own | {"out": str(out)}, out, [], first, first)
        return
    if first and not earlier:
        raise InputError(f"{out}: is the run of one seed, so it cannot take several")
    for seed in seeds:
        if reuse and seed not in earlier:
            reused_run(reuse, seed)  # refuse now, before the seed is listed
    for seed in seeds:
        folder = out / f"seed-{seed}"
        began = read_record(folder) if first else {}
        yield Request(given | {"seed": seed, "out": str(folder)}, out, seeds, began, first)
        first = first or read_record(folder)
