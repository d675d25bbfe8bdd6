"""Does the distilled student lean more on the evidence than its control does?

Run this after tables.py, with the same flags. It puts each dev question through eval.py's
--explain, and notes in the system's row whether the answer rests most on the evidence.
"""

import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

import explain
import hardware
from errors import one_line_errors
from experiments import claims, rows, tables
from questions import Question


def is_evidence(sentence: str, question: Question) -> bool:
    return sentence in (question.evidence or "")


def measure(trial: tables.Trial, row: rows.Row) -> rows.Row:
    args = trial.args
    reader, layout = trial.load(row["system"])
    machine = hardware.detect(args.device, args.precision, args.micro_tokens)
    questions, leans, chances = trial.share().sets[0].splits["dev"], [], []
    for question in questions:
        falls = explain.leave_each_out(reader.to(machine.device), layout, question, machine)
        sentence, _ = max(falls, key=lambda pair: pair[1])
        leans.append(is_evidence(sentence, question))
        chances.append(fmean(is_evidence(sentence, question) for sentence, _ in falls))
    print(f"{trial.data}, seed {trial.seed}, {row['system']}: {fmean(leans):.1%}")
    return {"leans": rows.marks(questions, leans), "leans_by_chance": fmean(chances)}


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    args, trials = tables.plan(tables.build_parser(__doc__), argv)
    for trial in trials:
        found = rows.read(trial.file)
        for row in found:
            if trial.owns(row) and row["system"] in ("control", "distilled") and "leans" not in row:
                row |= measure(trial, row)
                rows.write(trial.file, found)
    print(f"The tables are in {claims.write(args.results)}.")


if __name__ == "__main__":
    main()
