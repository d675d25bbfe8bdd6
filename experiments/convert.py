"""Convert two sets to our JSON Lines: bAbI's task 10, and FEVER as ERASER gives it."""

import argparse
import json
import random
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from experiments.rows import Row, write
from nanomrc.errors import InputError, one_line_errors

SIGNS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
SIGNS["-COLON-"] = ":"
DEV, TEST = 110, 404  # FEVER's documents


def babi_questions(path: Path) -> Iterator[Row]:
    """Lines are numbered from 1 in each story. A question adds its answer and evidence's number."""
    story: dict[str, str] = {}
    for place, line in enumerate(path.read_text("utf-8-sig").strip().splitlines(), 1):
        number, _, rest = line.partition(" ")
        if number == "1":
            story = {}
        match [part.strip() for part in rest.split("\t")]:
            case [sentence] if number.isdigit():
                story[number] = sentence
            case [question, "yes" | "no" | "maybe" as answer, support] if support in story:
                row = {"passage": " ".join(story.values()), "question": question, "answer": answer}
                yield row | {"options": ["yes", "no", "maybe"], "evidence": story[support]}
            case _:
                raise InputError(f"{path}, line {place}: not a sentence or a question of task 10")


def babi(folder: Path) -> dict[str, list[Row]]:
    """From the en-valid-10k folder of bAbI 1.2 (Weston et al., 2015)."""
    names = {"train": "train", "dev": "valid", "test": "test"}
    return {ours: list(babi_questions(folder / f"qa10_{x}.txt")) for ours, x in names.items()}


def claims(files: dict[str, bytes], name: str) -> Iterator[tuple[str, Row]]:
    """Each claim, after its first document's name. Its evidence is its first group of sentences."""
    for number, line in enumerate(files[name].strip().splitlines(), 1):
        try:
            claim = json.loads(line)
            document = claim["docids"][0]
            text = files[f"docs/{document}"].decode()
            text = re.sub("|".join(SIGNS), lambda sign: SIGNS[sign[0]], text)
            sentences = dict(enumerate(line.strip() for line in text.split("\n") if line.strip()))
            spans = [range(e["start_sentence"], e["end_sentence"]) for e in claim["evidences"][0]]
            row = {"id": claim["annotation_id"], "passage": " ".join(sentences.values())}
            row |= {"question": claim["query"], "options": ["true", "false"]}
            row["answer"] = ["SUPPORTS", "REFUTES"].index(claim["classification"])
            row["evidence"] = " ".join(sentences[i] for i in sorted(set().union(*spans)))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{name}, line {number}: not a claim of FEVER ({error!r})") from None
        yield document, row


def fever(archive: Path) -> dict[str, list[Row]]:
    """Our train is ERASER's val. Its test is divided by document, into our dev and our test."""
    try:
        with tarfile.open(archive) as tar:
            members = ((m.name, tar.extractfile(m)) for m in tar if m.isfile())
            files = {re.sub(r"^(\./)?(fever/)?", "", name): f.read() for name, f in members if f}
        val, test = list(claims(files, "val.jsonl")), list(claims(files, "test.jsonl"))
    except (tarfile.TarError, EOFError, KeyError) as error:
        raise InputError(f"{archive}: is not ERASER's whole fever.tar.gz ({error!r})") from error
    documents = sorted({document for document, _ in test})
    random.Random(0).shuffle(documents)
    splits = {"train": [row for _, row in val]}
    for split, chosen in {"dev": documents[:DEV], "test": documents[DEV : DEV + TEST]}.items():
        splits[split] = [row for document, row in test if document in chosen]
    return splits


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["babi10", "fever"])
    parser.add_argument("source", type=Path, help="bAbI's en-valid-10k folder, or fever.tar.gz")
    parser.add_argument("out", type=Path, help="a new folder, such as data/fever")
    args = parser.parse_args(argv)
    if args.out.exists() and any(args.out.iterdir()):
        raise InputError(f"{args.out}: is not empty")
    convert = fever if args.set == "fever" else babi
    for split, questions in convert(args.source).items():
        write(args.out / f"{split}.jsonl", questions)


if __name__ == "__main__":
    main()
