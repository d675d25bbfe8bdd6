"""Fetch a public data set from its publisher, once."""

import os
import urllib.request
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

import files
import parallel
from errors import InputError

TIMEOUT = 30  # seconds without a byte
DREAM = "https://raw.githubusercontent.com/nlpdata/dream/bb64644c209cb6497bb9e13244fbf220c900a740"
SETS = {
    "dream": [f"{DREAM}/data/{split}.json" for split in ("train", "dev", "test")],
    "race": ["http://www.cs.cmu.edu/~glai1/data/race/RACE.tar.gz"],
    "multirc": ["https://cogcomp.seas.upenn.edu/multirc/data/mutlirc-v2.zip"],  # spelt so
}


@parallel.once
def fetch(name: str) -> Path:
    """The folder that holds the set's files."""
    folder = Path(os.environ.get("NANOMRC_CACHE") or "~/.cache/nanomrc").expanduser() / name
    for url in SETS[name]:
        path = folder / url.rpartition("/")[2]
        try:
            if not path.is_file():
                download(url, path)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"{name}: the download failed ({getattr(error, 'reason', error)}). Fetch "
                f"{' and '.join(SETS[name])} by hand, then put the download in {folder}, "
                "or give its folder to --data"
            ) from error
    return folder


def download(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT) as response, files.replacing(path) as partial:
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
