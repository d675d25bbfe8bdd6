"""Is the teacher's lead in its weights, or in what it is given to read?

Run this after tables.py, with the same flags. Each reader answers from the evidence and from the
document, whichever it trained on. The teacher also answers its own training questions.
"""

import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

import hardware
from errors import one_line_errors
from eval import answer
from experiments import tables

READINGS = [
    *((system, "dev", "evidence") for system in ("teacher", "student", "distilled")),
    *((system, "dev", "passage") for system in ("teacher", "student", "distilled")),
    ("teacher", "train", "evidence"),
]


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    args, trials = tables.plan(tables.build_parser(__doc__), argv)
    machine = hardware.detect(args.device, args.precision, args.micro_tokens)
    for trial in trials:
        for system, split, reads in READINGS:
            reader, layout = trial.load(system)
            examples = [layout(q, reads) for q in trial.share().sets[0].splits[split]]
            answers = answer(reader.to(machine.device), examples, machine)
            sure = fmean(map(max, answers.probabilities))
            print(
                f"{trial.data}, seed {trial.seed}, {system} on {split} {reads}: "
                f"{answers.accuracy:.1%} right, {sure:.1%} sure"
            )


if __name__ == "__main__":
    main()
