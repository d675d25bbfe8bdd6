"""Does a student that starts from the teacher's weights beat its control, on held-out MultiRC?

The remedy and its settings were chosen on dev, so this only confirms. Flags that this script does
not know go to train.py. See docs/remedy.md.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

import flags
import tokenizer
from data import Layout
from errors import InputError, one_line_errors
from experiments import claims, heldout, rows, tables
from experiments.grids import ONCE, Grid
from experiments.systems import Shared

FLAGS = f"--mode mskdts --max-train 320 --batch-size 4 --lr 2e-5 {ONCE}"
FIRST = Grid(("multirc",), ("teacher", "student"), FLAGS)
FINAL = Grid(("multirc",), ("improved", "control", "control-equal-compute"), FLAGS)
SEEDS = [11, 12, 13, 14, 15, 16]  # fixed before the first of them ran; no choice was made on them


class Confirmation(tables.Trial):
    """One seed. The first phases are scored on dev; only the final systems see the held-out set."""

    def __init__(self, seed: int, args: argparse.Namespace) -> None:
        super().__init__(FINAL, seed, args)
        self.data, self.file = "multirc-heldout", args.results / "multirc-heldout.jsonl"
        self.first = tables.Trial(FIRST, seed, args)
        self.first.file = args.results / "remedies" / "multirc.jsonl"

    def share(self) -> Shared:
        """`fit` scores the split called dev. It does so once, at the end, and chooses nothing."""
        if not self.shared:
            [corpus] = self.first.share().sets
            model = flags.parse_flags(self.command(1)).model
            layout = Layout(tokenizer.load(model), "opt", 512)
            held = heldout.questions(self.source("multirc"), layout)
            used = {q.passage for split in corpus.splits.values() for q in split}
            if any(question.passage in used for question in held):
                most = "--max-train {train} and --max-eval {dev}".format(**heldout.USED)
                raise InputError(f"these flags choose held-out paragraphs; use at most {most}")
            splits = corpus.splits | {"dev": held}
            self.shared = Shared(self.folder, [replace(corpus, splits=splits)])
        return self.shared

    def train(self, name: str) -> None:
        if name in FIRST.systems:
            self.first.train(name)
        else:
            super().train(name)

    def keep(self, new: rows.Row) -> None:
        super().keep(new | {"split": "heldout"})


def table(found: list[rows.Row]) -> str:
    runs = {system: [row for row in found if row["system"] == system] for system in FINAL.systems}
    lines = []
    for system, ours in runs.items():
        scores = [100 * row["accuracy"] for row in ours]
        outcome = ["", ""]
        if system != "improved":
            gain = rows.compare(runs["improved"], ours)
            outcome = [str(gain), claims.verdict("", gain)] if gain else ["", "too few seeds"]
        seeds = ", ".join(f"{score:.1f}" for score in scores)
        lines.append([f"`{system}`", f"{fmean(scores):.1f}", seeds, *outcome])
    header = ["System", "Accuracy", "By seed", "`improved` minus it", "Verdict"]
    return claims.markdown(header, lines)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    args = tables.parse(tables.trial_parser(__doc__, SEEDS), argv)
    args.systems = None  # all of them
    found: list[rows.Row] = []
    for seed in args.seeds:
        trial = Confirmation(seed, args)
        with tables.stoppable():
            while missing := trial.missing():
                trial.train(missing[0])
        found += filter(trial.owns, rows.read(trial.file))
    print(table(found))


if __name__ == "__main__":
    main()
