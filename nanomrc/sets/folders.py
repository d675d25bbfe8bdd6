"""The files in a folder or an archive: which of them hold which split."""

import re
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from nanomrc.errors import InputError

SPLITS = ("train", "dev", "test", "testb")
TABLES = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
MAX_BYTES = 4 * 10**9  # in a file, and in all that is unpacked from an archive
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
SPLIT_OF = {"validation": "dev", "val": "dev", "valid": "dev"}
SPLIT_OF |= {"trainingset": "train", "validationset": "dev", "testa": "test"}  # ReCO's
# One of a split's many files: train/high/12.txt, validation/middle.jsonl, dev-00000-of-00002.csv
PART = re.compile(
    r"(?:^|/)(train|dev|validation|test)"
    r"(/(?:middle|high)/[^./][^/]*\.txt|(?:/(?:middle|high)|-\d{5}-of-\d{5}[^/]*)\.\w+)$"
)
LEVEL = re.compile(r"(?<![^/])(middle|high)/(?=(train|dev|val|test)[^/]*$)")
NAMED = re.compile(
    r"(?!train(?:er_state|ing_args|_results)|test_results)"  # what transformers leaves behind
    r"(train|dev|test|val(?:id(?:ation)?)?(?![a-z])|validation)"
)
RECO = re.compile(r"[^.].*[._](trainingset|validationset|test[-_]?[ab])\.json")


def split_of(file: str) -> str | None:
    name = file.rpartition("/")[2].lower()
    match = PART.search(file) or RECO.fullmatch(name)
    if not match and name.endswith(TABLES):
        match = NAMED.match(name)
    if not match:
        return None
    word = re.sub("[-_]", "", match[1])
    return SPLIT_OF.get(word, word)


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
        name = file.relative_to(path).as_posix()
        if split_of(name):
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
            size += member.size
            check_size(path, size)
            file = archive.extractfile(member) if member.isfile() else None
            if file and split_of(member.name):
                files[member.name] = file.read()
    return files


def parts_by_name(files: Iterable[str]) -> dict[str, list[str]]:
    """Each whole file under its name, and a split's parts under the name that they share."""
    wholes = defaultdict(list)
    has_all = any(re.search("(^|/)all/[^/]*$", file) for file in files)
    for file in sorted(files):
        if has_all and LEVEL.search(file):  # RACE on the hub: all/ repeats the other two
            continue
        name = LEVEL.sub("all/", file)
        part = PART.search(name)
        wholes[name[: part.end(1)] if part else name].append(file)
    return wholes


def choose(files: Iterable[str], split: str, source: str) -> list[str]:
    """A split's file, or its parts. dev.csv beats both old/dev.jsonl and dev-old.jsonl."""
    wholes = parts_by_name(files)
    top = min(name.count("/") for name in wholes)
    ranks = {}  # the lower, the better
    for name, parts in wholes.items():
        depth = name.count("/")
        is_loose = Path(name).stem.lower() not in (split, *SPLIT_OF)
        if split_of(parts[0]) == split and (depth == top or not is_loose):
            ranks[name] = depth, is_loose
    if not ranks:
        return []
    depths, looseness = zip(*ranks.values())
    chosen = [name for name in ranks if ranks[name] == (min(depths), min(looseness))]
    chosen = chosen or sorted(ranks, key=lambda name: ranks[name])
    if len(chosen) > 1:
        raise InputError(
            f"{source}: both {chosen[0]} and {chosen[1]} could be the {split} split; move one away"
        )
    return wholes[chosen[0]]
