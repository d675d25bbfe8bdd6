"""The flags of eval.py, and which of them go together."""

from dataclasses import dataclass, replace
from pathlib import Path

from nanomrc.flags import SWITCH, FileFlags, HardwareFlags, flag, parser_for, warn_idle
from nanomrc.sets.sources import SPLITS, TABLES

RUNS = dict(type=Path, nargs="+", metavar="RUN")


@dataclass(frozen=True)
class EvalFlags(FileFlags, HardwareFlags):
    """Have a trained reader answer a quiz or one question, and score it."""

    run: str = ""
    data: str | None = flag(None, "a data set, or one file of questions", section="many questions")
    split: str = flag("dev", "of a set (default: dev); a file is answered whole", choices=SPLITS)
    predictions: Path | None = flag(
        None,
        "write the answers here: JSON Lines, or a .csv (default: print them if unlabelled)",
        type=Path,
        metavar="OUT",
    )
    passage: str | None = flag(None, "a teacher takes it as the evidence", section="one question")
    question: str | None = flag(None, "what to answer")
    options: list[str] | None = flag(None, "two or more, each in its own quotes", nargs="+")
    explain: bool = flag(False, "show which sentences the answer rests on", **SWITCH)
    picture: Path = flag(
        None,
        "where --explain draws DUMA's attention (default: co-attention.svg in RUN)",
        type=Path,
        metavar="OUT.svg",
    )
    compare: list[Path] = flag(
        (),
        "runs, one for each seed, or their folder; RUN/SYSTEM names a system",
        **RUNS,
        section="two systems",
    )
    against: list[Path] = flag((), "the same for the other system", **RUNS)


def parse(argv: list[str] | None) -> EvalFlags:
    parser = parser_for(EvalFlags)
    about = "a run folder, a checkpoint, or a name on the Hugging Face hub"
    parser.add_argument("run", nargs="?", metavar="READER", help=about)
    given = {name: x for name, x in vars(parser.parse_args(argv)).items() if x is not None}
    flags = EvalFlags(**given)
    if flags.compare or flags.against or "run" not in given:
        if given.keys() - {"split"} != {"compare", "against"}:
            parser.error("give READER; or --compare and --against, with no other flag but --split")
        return flags
    if flags.data is not None and given.keys() & {"passage", "question", "options", "explain"}:
        parser.error("--passage, --question, --options and --explain are for one question")
    if flags.data is None and (lacking := sorted({"question", "options"} - given.keys())):
        parser.error(f"give --data, or one question; that lacks --{' and --'.join(lacking)}")
    if flags.passage and flags.document:
        parser.error("give --passage or --document, not both")
    if flags.picture and not (flags.explain and flags.picture.suffix.lower() == ".svg"):
        parser.error("--picture takes a name that ends in .svg, and goes with --explain")
    if flags.data is None:
        warn_idle(given, "split columns answers_from", "without --data")
    elif flags.split != "dev" and Path(flags.data).suffix.lower() in TABLES:
        warn_idle(given, "split", "with a single file, which is answered whole")
    folder = Path(flags.run if Path(flags.run).is_dir() else "")
    return replace(flags, picture=flags.picture or folder / "co-attention.svg")
