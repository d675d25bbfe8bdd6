"""The flags of eval.py, and which of them go together."""

from argparse import ArgumentParser
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nanomrc.flags import FileFlags, HardwareFlags, flag, parser_for, preset_only, warn_idle
from nanomrc.runs.checkpoint import CLS_HEADS
from nanomrc.sets.folders import SPLITS, TABLES


@dataclass(frozen=True)
class EvalFlags(FileFlags, HardwareFlags):
    """Have a trained reader answer a quiz or one question, and score it."""

    run: str = preset_only("")
    head: str | None = flag(
        None, "how a checkpoint of transformers was given its input", choices=CLS_HEADS
    )
    explain: bool = flag(False, "show what each answer rests on")

    data: str | None = flag(None, "a data set, or one file of questions", section="many questions")
    split: str | None = flag(
        None,
        "of a set (default: dev; for --compare, test if both sides have it)",
        choices=SPLITS,
    )
    predictions: Path | None = flag(
        None, "write the answers here, as JSON Lines or a .csv", metavar="OUT"
    )

    passage: str | None = flag(None, "a teacher takes it as the evidence", section="one question")
    question: str | None = flag(None, "what to answer")
    options: list[str] | None = flag(None, "two or more, each in its own quotes")
    picture: Path = flag(
        None,
        "where --explain draws DUMA's attention (default: co-attention.svg in READER)",
        metavar="OUT.svg",
    )

    compare: list[Path] = flag(
        [],
        "runs, one for each seed, or their folder; RUN/SYSTEM names a system",
        metavar="RUN",
        section="two systems",
    )
    against: list[Path] = flag([], "the same for the other system", metavar="RUN")


def parse(argv: list[str] | None) -> EvalFlags:
    parser = parser_for(EvalFlags)
    about = "reader, which comes with a clone; a run folder; or a name on the Hugging Face hub"
    parser.add_argument("run", nargs="?", metavar="READER", help=about)
    given = vars(parser.parse_args(argv))
    if given["run"] is None:
        del given["run"]
    flags = EvalFlags(**given)

    if flags.compare or flags.against or "run" not in given:
        if given.keys() - {"split"} != {"compare", "against"}:
            parser.error("give READER; or --compare and --against, with no other flag but --split")
        return flags
    if flags.data is None:
        check_one_question(parser, given)
    elif given.keys() & {"passage", "question", "options", "picture"}:
        parser.error("--passage, --question, --options and --picture are for one question")
    elif flags.split != "dev" and Path(flags.data).suffix.lower() in TABLES:
        warn_idle(given, ["split"], "with a single file, which is answered whole")
    folder = Path(flags.run) if Path(flags.run).is_dir() else Path()
    return replace(flags, picture=flags.picture or folder / "co-attention.svg")


def check_one_question(parser: ArgumentParser, given: dict[str, Any]) -> None:
    lacking = sorted({"question", "options"} - given.keys())
    if lacking:
        parser.error(f"give --data, or one question; that lacks --{' and --'.join(lacking)}")
    if given.get("passage") and "document" in given:
        parser.error("give --passage or --document, not both")
    if "picture" in given and not (
        "explain" in given and given["picture"].suffix.lower() == ".svg"
    ):
        parser.error("--picture takes a name that ends in .svg, and goes with --explain")
    warn_idle(given, ["split", "columns", "answers_from"], "without --data")
