"""Things that would spoil a result without causing an error, and so are said aloud."""

from collections import Counter
from statistics import fmean

from data import Example, Layout
from nanomrc import scores, storage
from nanomrc.checkpoint import Saved
from nanomrc.errors import warn
from nanomrc.questions import Question, folded, sentences


def crowded_answers(title: str, questions: list[Question]) -> None:
    """Warn if one position is right at least 15 points more often than chance, beyond doubt."""
    labelled = [question for question in questions if question.answer is not None]
    if labelled:
        [(position, count)] = Counter(q.answer or 0 for q in labelled).most_common(1)
        share, chance = count / len(labelled), fmean(1 / len(q.options) for q in labelled)
        if scores.interval(share, len(labelled))[0] > chance + 0.15:
            warn(
                f"{title}: {share:.0%} of the answers are in one position, option {position + 1}. "
                "A model can score that without reading; shuffle the options in the file"
            )


def evidence(title: str, questions: list[Question]) -> None:
    if all(q.evidence == q.passage for q in questions):
        warn(f"{title}: the evidence is the whole passage, so the teacher has no advantage")
    parts = [(q, folded(q.passage), sentences(q.evidence or "")) for q in questions]
    if apart := [q for q, text, quoted in parts if not all(folded(s) in text for s in quoted)]:
        warn(
            f"{title}: in {len(apart):,} of {len(questions):,} questions the evidence is not in "
            f"the passage (the first is {apart[0].where}); the student may be unable to find it"
        )


def seen(title: str, questions: list[Question], trained: set[str]) -> None:
    if again := [q for q in questions if q.answer is not None and q.digest in trained]:
        warn(
            f"{title}: {len(again):,} of {len(questions):,} questions are also in the training "
            f"data (the first is {again[0].where}), which flatters the accuracy"
        )


def unknown_tokens(title: str, examples: list[Example], layout: Layout) -> None:
    inputs = [example.sequences[0] for example in examples]
    unknown = sum(int((ids == layout.tokenizer.unk_id).sum()) for ids in inputs)
    if (share := unknown / max(1, sum(map(len, inputs)))) > 0.05:
        warn(
            f"{title}: {share:.0%} of the tokens are unknown to this model, which cannot read "
            "them. Train with a --model for this language, like google-bert/bert-base-chinese"
        )


def cuts(title: str, examples: list[Example], layout: Layout, reads: str) -> dict[str, int]:
    """Count the questions whose passage was cut, and those that lost evidence by it."""

    def searchable(text: str) -> str:  # a character for each token
        return "".join(map(chr, layout.tokenize(text)))

    if long := [example for example in examples if example.dropped]:
        warn(
            f"{title}: the question or an option was cut in {len(long):,} of {len(examples):,} "
            f"questions, by up to {max(e.dropped for e in long):,} tokens (the first is "
            f"{long[0].question.where}); together they may take half of {layout.max_len}"
        )
    counts = {"questions": len(examples), "cut": 0, "evidence_lost": 0, "evidence_not_found": 0}
    marked = False
    for example in (e for e in examples if e.length == layout.max_len):  # the others had room
        text, kept = layout.text(example.question, reads), len(example.passage)
        if kept == len(layout.tokenize(text)):
            continue
        counts["cut"] += 1
        if reads == "passage" and example.question.evidence and not layout.selector:
            marked, passage = True, searchable(text)
            # Evidence may join sentences that lie apart, so each is looked for by itself.
            quoted = map(searchable, sentences(example.question.evidence))
            spans = [(passage.find(s), len(s)) for s in quoted]
            if any(start >= 0 and start + length > kept for start, length in spans):
                counts["evidence_lost"] += 1
            elif any(start < 0 for start, _ in spans):
                counts["evidence_not_found"] += 1
    if counts["cut"]:
        note = f"{title}: the {reads} was cut to fit {layout.max_len} tokens in {counts['cut']:,} "
        note += f"of {len(examples):,} questions"
        if marked:
            note += f"; {counts['evidence_lost']:,} lost some or all of their evidence"
        if counts["evidence_not_found"]:
            note += f" (unknown for {counts['evidence_not_found']:,} more: it is not a quotation)"
        warn(note)
    return counts


def before_answering(title: str, examples: list[Example], saved: Saved) -> None:
    questions = [example.question for example in examples]
    crowded_answers(title, questions)
    seen(title, questions, storage.trained_on(saved.folder))
    unknown_tokens(title, examples, saved.layout)
    cuts(title, examples, saved.layout, saved.reads)


def at_chance(system: str, dev: scores.Answers) -> None:
    chance, n = scores.floors(dev.questions)["chance"], len(dev.questions)
    if scores.interval(dev.accuracy, n)[0] <= chance:
        warn(
            f"{system}: its best, {dev.accuracy:.1%} on {n:,} dev questions, cannot be told from "
            f"chance ({chance:.1%}). Try more questions or --epochs, a lower --lr or another "
            "--seed, and check the answers in the data"
        )
