"""Convert FEVER (Thorne et al., 2018), from ERASER (DeYoung et al., 2020), to our JSON Lines.

Our train is ERASER's val. Its test is divided by document: 110 for our dev, and 404 for our test.
"""

import argparse
import json
import random
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from experiments.rows import Row, write_set
from nanomrc.errors import InputError, one_line_errors

LABELS = {"SUPPORTS": 0, "REFUTES": 1}
SIGNS = dict(zip("-LRB- -RRB- -LSB- -RSB- -LCB- -RCB- -COLON-".split(), "()[]{}:"))
DEV, TEST = 110, 404  # documents


def unpack(archive: Path) -> dict[str, bytes]:
    """Each file by its name within the set, such as val.jsonl or docs/Oslo."""
    try:
        with tarfile.open(archive) as tar:
            files = ((m.name, tar.extractfile(m)) for m in tar if m.isfile())
            return {re.sub(r"^(\./)?(fever/)?", "", name): f.read() for name, f in files if f}
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{archive}: is not a whole tar archive") from error


def claims(files: dict[str, bytes], name: str, archive: Path) -> Iterator[tuple[str, Row]]:
    """Each claim, after its first document's name. Its evidence is its first group of sentences."""
    if name not in files:
        raise InputError(f"{archive}: has no {name}, so it is not ERASER's FEVER")
    for number, line in enumerate(files[name].splitlines(), 1):
        if not line.strip():
            continue
        try:
            claim = json.loads(line)
            text = files[f"docs/{(document := claim['docids'][0])}"].decode()
            text = re.sub("|".join(SIGNS), lambda sign: SIGNS[sign[0]], text)
            sentences = dict(enumerate(filter(None, map(str.strip, text.split("\n")))))
            spans = [range(e["start_sentence"], e["end_sentence"]) for e in claim["evidences"][0]]
            row = dict(
                id=claim["annotation_id"],
                passage=" ".join(sentences.values()),
                question=claim["query"],
                options=["true", "false"],
                answer=LABELS[claim["classification"]],
                evidence=" ".join(sentences[i] for i in sorted(set().union(*spans))),
            )
        except (ValueError, LookupError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{archive}/{name}, line {number}: not a claim with its label, its document and "
                f"its evidence's sentences ({cause})"
            ) from None
        yield document, row


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="ERASER's fever.tar.gz")
    parser.add_argument("out", type=Path, help="a new folder, such as data/fever")
    args = parser.parse_args(argv)
    files = unpack(args.archive)
    val, test = (list(claims(files, f"{name}.jsonl", args.archive)) for name in ("val", "test"))
    documents = sorted({document for document, _ in test})
    random.Random(0).shuffle(documents)
    splits = {"train": [row for _, row in val]}
    for split, chosen in {"dev": documents[:DEV], "test": documents[DEV : DEV + TEST]}.items():
        splits[split] = [row for document, row in test if document in chosen]
    write_set(args.out, splits)


if __name__ == "__main__":
    main()
