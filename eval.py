"""Score a saved reader, or let it answer questions that have no labels."""

import argparse
import sys
from pathlib import Path

import checkpoint
import checks
import corpora
import flags
import hardware
import parallel
import report
from data import Example
from errors import InputError, one_line_errors
from hardware import Hardware
from model import Reader, read
from report import Answers


def answer(reader: Reader, examples: list[Example], machine: Hardware) -> Answers:
    def probabilities(part: list[Example]) -> list[list[float]]:
        outputs = read(reader, part, machine, "answering")
        return [logits.softmax(0).tolist() for logits, _ in outputs]

    questions = [example.question for example in examples]
    return Answers(questions, parallel.spread(probabilities, examples))


def parse_flags(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run folder, or a checkpoint in one")
    add("--data", required=True, metavar="SET_OR_FILE", help="a data set, or one file of questions")
    add(
        "--split",
        default="dev",
        choices=corpora.SPLITS,
        help="which part of a data set (default: dev); a single file is answered whole",
    )
    flags.add_encoding(add)
    add(
        "--predictions",
        type=Path,
        metavar="OUT.jsonl",
        help="write each question's id, prediction and probabilities here "
        "(default: print them if a question is unlabelled)",
    )
    hardware.add_flags(parser)
    return parser.parse_args(argv)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    args = parse_flags(argv)
    corpus = corpora.load(args.data, [args.split], args.encoding)
    split = "all" if "all" in corpus.splits else args.split
    if not corpus.splits.get(split):
        raise InputError(f"{args.data}: has no {'' if split == 'all' else split + ' '}questions")
    if args.predictions:
        report.check_destination(args.predictions)
    machine = hardware.detect(args.device, args.precision, args.micro_tokens)
    folder, layout, config = checkpoint.describe(args.run)
    title, questions = corpus.title(split), corpus.splits[split]
    examples = [layout(question, config["reads"]) for question in questions]
    checks.crowded_answers(title, questions)
    checks.unknown_tokens(title, examples, layout)
    checks.cuts(title, examples, layout, config["reads"])

    reader, _, system, reads = checkpoint.load(folder)
    print(f"{system}, reading the {reads}, on {machine}", file=sys.stderr)
    answers = answer(reader.to(machine.device), examples, machine)
    if args.predictions:
        answers.save(args.predictions)
    elif len(answers.labelled) < len(examples):
        print(answers.json_lines(), end="")
    if answers.labelled:
        print(report.table(title, {system: answers}))
        for group, part in report.by_group({system: answers}).items():
            print("\n" + report.table(f"{title}, {group}", part))


if __name__ == "__main__":
    main()
