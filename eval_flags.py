"""The flags of eval.py."""

import argparse
from pathlib import Path

import corpora
import flags
import hardware


def parse_flags(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Score a saved reader on a data set, or ask it a question.", allow_abbrev=False
    )
    parser.add_argument(
        "run", type=Path, metavar="RUN", help="a run folder, or a checkpoint in one"
    )

    add = parser.add_argument_group("many questions").add_argument
    add("--data", metavar="SET_OR_FILE", help="a data set, or one file of questions")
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
        "(default: print them if a question of --data is unlabelled)",
    )

    add = parser.add_argument_group("one question").add_argument
    add("--passage", metavar="TEXT", help="what to read; a teacher takes it as the evidence")
    add("--question", metavar="TEXT", help="what to answer")
    add("--options", nargs="+", metavar="TEXT", help="two or more, each in its own quotes")
    add(
        "--explain",
        action="store_true",
        help="show which sentences the answer rests on, and draw DUMA's co-attention",
    )
    add(
        "--picture",
        type=Path,
        metavar="OUT.svg",
        help="where --explain draws (default: co-attention.svg in RUN)",
    )
    hardware.add_flags(parser)

    args = parser.parse_args(argv)
    one = {f"--{name}": vars(args)[name] for name in ("passage", "question", "options")}
    lacking = [flag for flag, value in one.items() if value is None]
    if args.data is not None and (len(lacking) < 3 or args.explain):
        parser.error(
            "--passage, --question, --options and --explain are for one question, not --data"
        )
    if args.data is None and lacking:
        parser.error(f"give --data, or one question; that lacks {', '.join(lacking)}")
    if args.picture and not (args.explain and args.picture.suffix.lower() == ".svg"):
        parser.error("--picture takes a name that ends in .svg, and goes with --explain")
    return args
