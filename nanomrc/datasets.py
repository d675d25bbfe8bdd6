"""From a set's name, folder or archive to the questions of its splits."""

import os
import re
import sys
import tarfile
import urllib.request
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from nanomrc import device, storage, toy
from nanomrc.cli import SPLITS, TABLES, FileFlags
from nanomrc.errors import InputError
from nanomrc.formats import parse
from nanomrc.questions import Question

MAX_BYTES = 4 * 10**9  # in a file, and in all that is unpacked from an archive
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
SPLIT_OF = {"validation": "dev", "val": "dev", "valid": "dev"}
# One of a split's many files: train/high/12.txt, validation/middle.jsonl, dev-00000-of-00002.csv
PART = re.compile(
    r"(?:^|/)(train|dev|validation|test)"
    r"(/(?:middle|high)/[^./][^/]*\.txt|(?:/(?:middle|high)|-\d{5}-of-\d{5}[^/]*)\.\w+)$"
)
NAMED = re.compile(
    r"(?!train(?:er_state|ing_args|_results)|test_results)(train|dev|test|val(?:id(?:ation)?)?(?![a-z])|validation)"
)
RECO = re.compile(r"[^.].*[._](trainingset|validationset|test[-_]?[ab])\.json")


@dataclass(frozen=True)
class Corpus:
    name: str
    splits: dict[str, list[Question]]
    generated: bool = False
    is_subset: bool = False

    def title(self, split: str) -> str:
        return f"{self.name} {split}" + (" (generated)" if self.generated else "")


def load(source: str, splits: Iterable[str] = SPLITS, flags: FileFlags | None = None) -> Corpus:
    """Those of `splits` that a set has. A single file is one split, called "all"."""
    path, flags = Path(source), flags or FileFlags()
    if source in toy.SETS:
        made = toy.generate(source)
        return Corpus(source, {s: made[s] for s in splits if s in made}, generated=True)
    if source in PUBLIC and not path.exists():
        path, flags = fetch(source), FileFlags()
    if not path.exists():
        raise InputError(f"{source}: no such file or folder")
    name = path.resolve().name.split(".")[0].lower()
    if path.is_file() and not source.lower().endswith(ARCHIVES):
        check_size(path, path.stat().st_size)
        return Corpus(name, {"all": parse(path.read_bytes(), source, flags)})

    if not (files := read_files(path)):
        kinds = ", ".join(TABLES)
        raise InputError(f"{source}: unknown format; found no train, dev or test files ({kinds})")
    questions, proven = {}, set[int]()
    for split in splits:
        if chosen := choose(files, split, source):
            questions[split] = [
                q for f in chosen for q in parse(files[f], f"{path}/{f}", flags, proven)
            ]
            more = f" and {len(chosen) - 1:,} more files" if len(chosen) > 1 else ""
            print(f"{name} {split} is {chosen[0]}{more}")
    return Corpus(name, {split: found for split, found in questions.items() if found})


def load_split(source: str, split: str, flags: FileFlags) -> tuple[str, list[Question]]:
    """A title and the questions of one split, or of a whole file."""
    with redirect_stdout(sys.stderr):  # eval.py's own output may be the predictions
        corpus = load(source, [split], flags)
    split = "all" if "all" in corpus.splits else split
    if not corpus.splits.get(split):
        raise InputError(f"{source}: has no {'' if split == 'all' else split + ' '}questions")
    return corpus.title(split), corpus.splits[split]


def split_of(file: str) -> str | None:
    name = file.rpartition("/")[2].lower()
    if match := PART.search(file) or (name.endswith(TABLES) and NAMED.match(name)):
        return SPLIT_OF.get(match[1], match[1])
    if match := RECO.fullmatch(name):
        return {"trainingset": "train", "validationset": "dev"}.get(
            match[1], "test" + "b" * ("b" in match[1])
        )
    return None


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES / 1e9:g} GB")


def read_files(path: Path) -> dict[str, bytes]:
    """The content of each file, under a folder or in an archive, whose name gives a split."""
    if not path.is_dir():
        try:
            return unzip(path) if path.suffix.lower() == ".zip" else untar(path)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each kind of compression, or a password, has its own
            cause = f"cannot be read as an archive ({error})"
            raise InputError(f"{path}: {cause}; unpack it first, if it is whole") from error
    files = {}
    for file in path.rglob("*"):
        if split_of(name := file.relative_to(path).as_posix()):
            check_size(file, file.stat().st_size)
            files[name] = file.read_bytes()
    archives = [file for file in path.iterdir() if file.name.lower().endswith(ARCHIVES)]
    if not files and len(archives) == 1:  # downloaded, and never unpacked
        packed = read_files(archives[0])
        return {f"{archives[0].name}/{name}": content for name, content in packed.items()}
    return files


def unzip(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if split_of(member.filename)]
        check_size(path, sum(member.file_size for member in members))
        return {member.filename: archive.read(member.filename) for member in members}


def untar(path: Path) -> dict[str, bytes]:
    files, size = {}, 0
    with tarfile.open(path) as archive:
        for member in archive:
            check_size(path, size := size + member.size)
            if member.isfile() and split_of(member.name) and (file := archive.extractfile(member)):
                files[member.name] = file.read()
    return files


def choose(files: Iterable[str], split: str, source: str) -> list[str]:
    """A split's file, or its parts. dev.csv beats both old/dev.jsonl and dev-old.jsonl."""
    rivals = defaultdict(list)  # by the name that a file has, or that parts have in common
    for file in sorted(files):
        part = PART.search(file)
        rivals[file[: part.end(1)] if part else file].append(file)
    top = min(name.count("/") for name in rivals)
    ranks = {
        name: (name.count("/"), Path(name).stem.lower() not in (split, *SPLIT_OF))
        for name in rivals
        if split_of(rivals[name][0]) == split
    }
    ranks = {
        name: (depth, loose) for name, (depth, loose) in ranks.items() if depth == top or not loose
    }
    best = tuple(map(min, zip(*ranks.values())))
    chosen = [name for name in ranks if ranks[name] == best] or sorted(ranks, key=ranks.__getitem__)
    if len(chosen) > 1:
        raise InputError(
            f"{source}: both {chosen[0]} and {chosen[1]} could be the {split} split; move one away"
        )
    return rivals[chosen[0]] if chosen else []


# ---- The public sets are fetched from their publishers, once

TIMEOUT = 30  # seconds without a byte
DREAM = "https://raw.githubusercontent.com/nlpdata/dream/bb64644c209cb6497bb9e13244fbf220c900a740"
PUBLIC = {
    "dream": [f"{DREAM}/data/{split}.json" for split in ("train", "dev", "test")],
    "race": ["http://www.cs.cmu.edu/~glai1/data/race/RACE.tar.gz"],
    "multirc": ["https://cogcomp.seas.upenn.edu/multirc/data/mutlirc-v2.zip"],  # spelt so
}


@device.once
def fetch(name: str) -> Path:
    """The folder that holds the set's files."""
    folder = Path(os.environ.get("NANOMRC_CACHE") or "~/.cache/nanomrc").expanduser() / name
    for url in PUBLIC[name]:
        path = folder / url.rpartition("/")[2]
        try:
            if not path.is_file():
                download(url, path)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"{name}: the download failed ({getattr(error, 'reason', error)}). Fetch "
                f"{' and '.join(PUBLIC[name])} by hand, then put the download in {folder}, "
                "or give its folder to --data"
            ) from error
    return folder


def download(url: str, path: Path) -> None:
    with (
        urllib.request.urlopen(url, timeout=TIMEOUT) as response,
        storage.replacing(path) as partial,
    ):
        size = response.length
        bar = tqdm(desc=path.name, total=size, unit="B", unit_scale=True)
        with bar, partial.open("wb") as file:
            while block := response.read(1 << 16):
                bar.update(file.write(block))
        # Neither of these may reach the cache, where it would spoil every later run.
        if size is not None and partial.stat().st_size < size:
            raise OSError("the connection closed early")
        if partial.read_bytes().lstrip()[:1] in (b"<", b""):
            raise OSError("the server sent a web page, such as a network's sign-in, or nothing")
