"""What eval.py prints for a file of questions: each answer, the rows that are wrong, the score."""

import sys
from statistics import fmean

from nanomrc.question import Question, problems
from nanomrc.sets.splits import LEFT_OUT
from nanomrc.show import scores
from nanomrc.show.predictions import Explanations, json_lines, letter
from nanomrc.show.scores import Answers
from nanomrc.terminal import note, one_line, say

ORDINARY = 200  # questions. A labelled set that is larger gets only its score.


def show_parts_read(shares: list[float], count: int) -> None:
    """`shares` has, for each question whose passage was read in part, how much of it was."""
    if shares:
        which = f"For {len(shares):,} of {count:,} questions" if count > 1 else "For this question"
        share = f"{fmean(shares):.0%}" if fmean(shares) > 0.01 else "less than 1%"
        note(
            f"{which}, the reader got only the {share} of the document that matches best. "
            "Questions on the whole document are beyond this reader."
        )


def show_each(answers: Answers, explanations: Explanations | None) -> None:
    correct = answers.correct
    for i, (q, best) in enumerate(zip(answers.questions, answers.predictions)):
        say(f"{one_line(str(q.number or i + 1))}. {one_line(q.question)}")
        line = "not answered"
        if best is not None:
            probability = answers.probabilities[i][best]
            line = f"{letter(q, best)}. {one_line(q.options[best])} ({probability:.0%})"
        if q.answer is not None:
            line += f"   key: {letter(q, q.answer)}, {'right' if correct[i] else 'wrong'}"
        say(f"   {line}")
        if explanations and best is not None:
            for name, text in explanations[i].items():
                say(f"   {name}: {one_line(text)}")
    say()


def show_problems(answers: Answers) -> None:
    pairs = list(zip(answers.questions, answers.probabilities))
    unanswered = [q for q, row in pairs if not row]
    unmarked = [q for q, row in pairs if row and q.problem]
    if unanswered:
        note(f"Not answered, and so given no credit: {len(unanswered):,}.\n{problems(unanswered)}")
    if unmarked:
        note(f"Answered, but left out of the score: {len(unmarked):,}.\n{problems(unmarked)}")


def counts_in_score(answers: Answers) -> list[bool]:
    """A question with a key does. In a file with keys, so does a row that cannot be read."""
    has_keys = any(q.answer is not None for q in answers.questions)
    return [q.answer is not None or (has_keys and not q.options) for q in answers.questions]


def show(
    title: str,
    system: str,
    answers: Answers,
    new: list[Question],  # those that the reader has not trained on
    explanations: Explanations | None,
    saved: bool,
) -> None:
    counted = counts_in_score(answers)
    new_rows = {q.where for q in new}
    scored = answers.only([x and q.where in new_rows for x, q in zip(counted, answers.questions)])

    lacks_keys = any(q.answer is None and not q.problem for q in answers.questions)
    is_only_record = not saved and (lacks_keys or not scored.questions)
    if sys.stdout.isatty() and (is_only_record or len(answers.questions) <= ORDINARY):
        show_each(answers, explanations)
    elif is_only_record:
        say(json_lines(answers, explanations).rstrip())
    elif explanations and not saved:
        show_each(answers, explanations)
    show_problems(answers)

    alone = scores.count_without_passage(answers.questions)
    if scored.questions:
        say(scores.table(title, {system: scored}))
        for group, part in scores.by_group({system: scored}).items():
            say("\n" + scores.table(f"{title}, {group}", part))
    elif alone:
        note(scores.NO_PASSAGE.format(alone))
    left_out = sum(counted) - len(scored.questions)
    if left_out:
        say(LEFT_OUT.format(left_out))
