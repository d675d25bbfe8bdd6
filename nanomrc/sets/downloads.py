"""The public sets are fetched from their publishers once, and checked before they are cached."""

import hashlib
import io
import json
import os
import shutil
import tempfile
import urllib.request
from collections.abc import Callable
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from nanomrc import parallel
from nanomrc.errors import InputError
from nanomrc.question import Question

Splits = dict[str, list[Question]]

TIMEOUT = 30  # seconds without a byte
DREAM = "https://raw.githubusercontent.com/nlpdata/dream/bb64644c209cb6497bb9e13244fbf220c900a740"
PUBLIC = {
    "dream": [f"{DREAM}/data/{split}.json" for split in ("train", "dev", "test")],
    "race": ["https://www.cs.cmu.edu/~glai1/data/race/RACE.tar.gz"],
    "multirc": ["https://cogcomp.seas.upenn.edu/multirc/data/mutlirc-v2.zip"],  # spelt so
}
DIGESTS = {
    "dream": "9f92b8a049ace88a77ef00bae5e2ae9e99efea2e93536837b46736ce3c2674c1",
    "race": "0e831416b5214d2c057a6e48d751b1326283cfbdcfad9f52c0561915e552da7a",
    "multirc": "9b32ba09da48081605a13517f4768f607d09c0f9db21a6557039bd1429c85823",
}


def digest(splits: Splits) -> str:
    """Of the questions and not the bytes, so that it holds however they are packed."""
    rows = (
        json.dumps([split, q.passage, q.question, q.options, q.answer, q.evidence])
        for split, questions in splits.items()
        for q in questions
    )
    return hashlib.sha256("\n".join(sorted(rows)).encode()).hexdigest()


@parallel.once
def fetch(name: str, read: Callable[[Path], Splits]) -> Path:
    """The folder that holds the set's files. `read` gives the questions in a folder."""
    folder = Path(os.environ.get("NANOMRC_CACHE") or "~/.cache/nanomrc").expanduser() / name
    urls = {url.rpartition("/")[2]: url for url in PUBLIC[name]}
    if all((folder / file).is_file() for file in urls):
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            for file, url in urls.items():
                if (folder / file).is_file():
                    shutil.copy(folder / file, scratch)
                else:
                    download(url, Path(scratch, file))
            with redirect_stdout(io.StringIO()):
                if digest(read(Path(scratch))) != DIGESTS[name]:
                    raise OSError("its questions are not the published ones")
            for file in urls:
                Path(scratch, file).replace(folder / file)
    except (OSError, HTTPException, InputError) as error:
        raise InputError(
            f"{name}: the download failed ({getattr(error, 'reason', error)}). Fetch "
            f"{' and '.join(PUBLIC[name])} by hand, then put the download in {folder}, "
            "or give its folder to --data"
        ) from error
    return folder


def download(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT) as response, path.open("wb") as file:
        with tqdm.wrapattr(file, "write", response.length, desc=path.name) as counted:
            shutil.copyfileobj(response, counted)
