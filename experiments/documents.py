"""How does a reader do on documents and quizzes as people have them? See docs/results.md."""

import argparse
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase
from unittest.mock import patch

import numpy as np

import nanomrc
from eval import TrainedReader, predict
from experiments import rows
from experiments.rows import Row
from nanomrc.errors import one_line_errors
from nanomrc.question import Question, draws
from nanomrc.runs import checkpoint
from nanomrc.runs.record import code
from nanomrc.sets.sources import load
from nanomrc.show.intervals import paired
from nanomrc.text.references import options_in_words
from nanomrc.text.sentences import sentences


def correct(trained: TrainedReader, questions: list[Question]) -> np.ndarray:
    examples = [trained.layout(q) for q in questions]
    return np.array(predict(trained.reader, examples, trained.hardware).correct, int)


def against(base: np.ndarray, found: np.ndarray, questions: list[Question]) -> Row:
    gain = paired((found - base)[None], np.array(draws(questions)))
    return {"n": len(found), "accuracy": found.mean(), "base": base.mean(), "gain": str(gain)}


def among_others(passage: str, pool: list[str], others: int) -> str:
    """The passage at a seeded place among so many others."""
    rng = random.Random(passage)
    parts = [text for text in rng.sample(pool, others + 1) if text != passage][:others]
    parts.insert(rng.randrange(others + 1), passage)
    return "\n\n".join(parts)


def hidden(trained: TrainedReader, dev: list[Question], count: int) -> Iterator[Row]:
    """Each passage among 40 others, by the window's width. The base is the passage alone."""
    questions = random.Random(0).sample(dev, min(count, len(dev)))
    pool = sorted({q.passage for q in dev})
    others = min(40, len(pool) - 1)
    alone = correct(trained, questions)
    blind = correct(trained, [replace(q, passage="") for q in questions])
    yield {"window": 0} | against(alone, blind, questions)
    long = [replace(q, passage=among_others(q.passage, pool, others)) for q in questions]
    for trained.layout.window in (128, 224, 320, 512):
        yield {"window": trained.layout.window} | against(alone, correct(trained, long), questions)


def printed(trained: TrainedReader, dev: list[Question], count: int) -> Iterator[Row]:
    """In chapters of eight passages, is the evidence read? The base has no quiz printed in it."""
    pool = list(dict.fromkeys(q.passage for q in dev))
    found: dict[str, list[bool]] = {"none": [], "before": [], "after": []}
    for start in range(0, len(pool), 8):
        text = "\n\n".join(pool[start : start + 8])
        asked = [q for q in dev if q.passage in pool[start : start + 8]]
        quiz = ""
        for number, q in enumerate(asked, 1):
            quiz += f"{number}. {q.question}\n"
            quiz += "".join(f"{x}. {option}\n" for x, option in zip(ascii_lowercase, q.options))
        for place, chapter in zip(found, [text, f"{quiz}\n{text}", f"{text}\n\n{quiz}"]):
            for q in asked:
                example = trained.layout(
                    replace(q, passage=chapter, document=chapter, public=False)
                )
                read = "".join(map(chr, example.passage_ids))
                evidence = map(trained.layout.tokenize, sentences(q.evidence or ""))
                found[place].append(any("".join(map(chr, ids)) in read for ids in evidence))
    for place in ("before", "after"):
        yield {"quiz": place} | against(
            np.array(found["none"], int), np.array(found[place], int), dev
        )


def support(trained: TrainedReader, dev: list[Question], count: int) -> Iterator[Row]:
    """Is the supporting sentence in the marked evidence? The base is ours, by word overlap."""
    fitting = [q for q in dev if not trained.layout(q).window]
    questions = random.Random(0).sample(fitting, min(count, len(fitting)))
    found: dict[str, list[bool]] = {"overlap": [], "attention": [], "leaving out": []}
    for q in questions:
        example, parts = trained.layout(q), sentences(q.passage)
        choice = predict(trained.reader, [example], trained.hardware, None).predictions[0] or 0
        weights = trained.co_attention(example, choice)[2][1].sum(1)  # on each token of the passage
        ends = np.cumsum([len(trained.layout.tokenize(part)) for part in parts])
        attention = [part.sum() for part in np.split(weights.numpy(), ends[:-1])]
        falls = [fall for _, fall in trained.leave_each_out(q, q.passage, choice)]
        best = [trained.supporting_sentence(example, choice)]
        best += [parts[np.argmax(attention)], parts[np.argmax(falls)]]
        for hits, sentence in zip(found.values(), best):
            hits.append(sentence in (q.evidence or ""))
    overlap = np.array(found.pop("overlap"), int)
    for method, hits in found.items():
        yield {"method": method} | against(overlap, np.array(hits, int), questions)


def references(trained: TrainedReader, questions: list[Question], count: int) -> Iterator[Row]:
    """Options like "Both A and B", put in words. The base reads them as they were typed."""
    known = checkpoint.trained_on(trained.saved.source)
    new = [q for q in questions if options_in_words(q) != q.options and not q.digests & known][
        :count
    ]
    with patch("data.options_in_words", lambda q: q.options):
        as_typed = correct(trained, new)
    yield against(as_typed, correct(trained, new), new)


PARTS = {part.__name__: part for part in (hidden, printed, support, references)}


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("reader")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", help="a set, as for train.py")
    parser.add_argument("--splits", nargs="+", default=["dev"])
    parser.add_argument("--questions", type=int, default=1000, help="at most (default: 1,000)")
    parser.add_argument(
        "--rows", type=Path, default=Path(__file__).parent / "results/documents.jsonl"
    )
    args = parser.parse_args(argv)
    trained = nanomrc.load(args.reader)
    corpus = load(args.data, args.splits)
    questions = [q for split in corpus.splits.values() for q in split]
    facts = {"part": args.part, "data": corpus.name, "splits": args.splits}
    facts |= {"hardware": str(trained.hardware), "commit": code()["commit"]}
    for found in PARTS[args.part](trained, questions, args.questions):
        print(found, flush=True)
        rows.write(args.rows, [*rows.read(args.rows), facts | found])


if __name__ == "__main__":
    main()
