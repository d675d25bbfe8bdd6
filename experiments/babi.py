"""Convert bAbI's task 10 (Weston et al., 2015) to our JSON Lines, as the tables' babi10."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from experiments.rows import Row, write_set
from nanomrc.errors import InputError, one_line_errors

OPTIONS = ["yes", "no", "maybe"]


def questions(path: Path) -> Iterator[Row]:
    """Lines are numbered from 1 in each story. A question adds its answer and evidence's number."""
    story: dict[int, str] = {}
    for place, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            number, rest = line.decode("utf-8-sig").strip().split(" ", 1)
            text, *asked = (part.strip() for part in rest.split("\t"))
            if int(number) == 1:
                story = {}
            if not asked:
                story[int(number)] = text
                continue
            answer, support = asked
            evidence = story[int(support)]
            if answer not in OPTIONS:
                raise ValueError(answer)
        except (ValueError, KeyError):
            raise InputError(
                f"{path}, line {place}: not a numbered sentence, nor a question with a tab, "
                "yes, no or maybe, a tab, and an earlier sentence's number"
            ) from None
        passage = " ".join(story.values())
        yield dict(
            passage=passage, question=text, options=OPTIONS, answer=answer, evidence=evidence
        )


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the en-valid-10k folder of bAbI 1.2")
    parser.add_argument("out", type=Path, help="a new folder, such as data/babi10")
    args = parser.parse_args(argv)
    splits = {}
    for split, theirs in {"train": "train", "dev": "valid", "test": "test"}.items():
        found = questions(args.source / f"qa10_{theirs}.txt")
        splits[split] = [{"id": f"{split}-{i}", **row} for i, row in enumerate(found)]
    write_set(args.out, splits)


if __name__ == "__main__":
    main()
