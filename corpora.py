"""Find a data set's train, dev and test files, in a folder or an archive, and read them."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import toy
from errors import InputError
from formats import Question, parse

SPLITS = ("train", "dev", "test")
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
SPLIT_FILE = re.compile(r"(?:^|/)(train|dev|test)[^/]*\.jsonl?$", re.IGNORECASE)
RACE_FILE = re.compile(r"(?:^|/)(train|dev|test)/(?:middle|high)/[^./][^/]*\.txt$")


@dataclass(frozen=True)
class Corpus:
    name: str
    splits: dict[str, list[Question]]
    generated: bool = False

    def title(self, split: str) -> str:
        return f"{self.name} {split}" + (" (generated)" if self.generated else "")


def is_single_file(source: str) -> bool:
    return Path(source).is_file() and not source.lower().endswith(ARCHIVES)


def load(source: str, splits: Iterable[str] = SPLITS) -> Corpus:
    """Those of `splits` that a set has. A single file is one split, called "all"."""
    path = Path(source)
    if source in toy.SETS:
        return Corpus(source, {s: toy.generate(source)[s] for s in splits}, generated=True)
    if not path.exists():
        raise InputError(f"{source}: no such file or folder")
    name = path.resolve().name.split(".")[0].lower()
    if is_single_file(source):
        return Corpus(name, {"all": parse(path.read_bytes(), source)})

    files = read_files(path)
    if not files:
        raise InputError(f"{source}: unknown format; found no train, dev or test files in it")
    questions = {
        split: [
            q for file in choose(files, split, source) for q in parse(files[file], f"{path}/{file}")
        ]
        for split in splits
    }
    return Corpus(name, {split: found for split, found in questions.items() if found})


def split_of(file: str) -> str | None:
    match = RACE_FILE.search(file) or SPLIT_FILE.search(file)
    return match[1].lower() if match else None


def read_files(path: Path) -> dict[str, bytes]:
    """The content of each file, under a folder or in an archive, whose name gives a split."""
    if path.is_dir():
        names = (file.relative_to(path).as_posix() for file in path.rglob("*"))
        files = {name: (path / name).read_bytes() for name in names if split_of(name)}
        archives = [file for file in path.iterdir() if file.name.lower().endswith(ARCHIVES)]
        if not files and len(archives) == 1:  # downloaded, and never unpacked
            packed = read_files(archives[0])
            return {f"{archives[0].name}/{name}": content for name, content in packed.items()}
        return files
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                return {name: zipped.read(name) for name in zipped.namelist() if split_of(name)}
        with tarfile.open(path) as tar:
            members = ((m.name, tar.extractfile(m)) for m in tar if m.isfile() and split_of(m.name))
            return {name: file.read() for name, file in members if file}
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise InputError(f"{path}: cannot be read as an archive ({error})") from error


def choose(files: Iterable[str], split: str, source: str) -> list[str]:
    """A split's files: RACE has one for each passage, other sets exactly one."""

    def distance(file: str) -> tuple[int, bool]:  # dev.jsonl beats dev-old.jsonl and old/dev.jsonl
        return file.count("/"), Path(file).stem.lower() != split

    candidates = sorted(file for file in files if split_of(file) == split)
    nearest = min(map(distance, candidates), default=None)
    chosen = [file for file in candidates if distance(file) == nearest]
    if len(chosen) > 1 and not all(RACE_FILE.search(file) for file in chosen):
        raise InputError(f"{source}: both {chosen[0]} and {chosen[1]} could be the {split} split")
    return chosen
