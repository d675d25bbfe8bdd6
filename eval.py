"""Score a saved reader, or let it answer questions that have no labels."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from data import Example
from model import Reader, read
from nanomrc import checkpoint, checks, cli, compare, datasets, device, explain, questions, scores
from nanomrc.device import Hardware
from nanomrc.errors import one_line_errors
from nanomrc.scores import Answers


def predict(
    reader: Reader, examples: list[Example], hardware: Hardware, label: str | None = "answering"
) -> Answers:
    """The softmax over each question's logits. The likeliest option is the reader's answer."""

    def probabilities(part: list[Example]) -> list[list[float]]:
        return [logits.softmax(0).tolist() for logits, _ in read(reader, part, hardware, label)]

    return Answers([e.question for e in examples], device.spread(probabilities, examples))


@dataclass(frozen=True)
class Answer:
    index: int  # counting from 0
    text: str
    probabilities: list[float]  # one for each option


class TrainedReader:
    """A saved reader, ready for questions. This is what `nanomrc.load` gives."""

    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self.saved, self.hardware = checkpoint.Saved(folder), hardware
        self.reader = self.saved.reader().to(hardware.device)

    @overload
    def answer(self, passage: str, question: str, options: Sequence[str]) -> Answer: ...
    @overload
    def answer(self, passage: Iterable[Mapping | Sequence]) -> list[Answer]: ...

    def answer(self, passage: Any, question: Any = None, options: Any = None) -> Any:
        """Answer one question, or a list of them: dicts or tuples of these three things."""
        if question is not None or options is not None or isinstance(passage, str):
            return self.answer([(passage, question, options)])[0]
        layout, reads = self.saved.layout, self.saved.reads
        examples = [
            layout(questions.typed(q, f"question {i}"), reads) for i, q in enumerate(passage, 1)
        ]
        checks.unknown_tokens("the questions", examples, layout)
        checks.cuts("the questions", examples, layout, reads)
        layout.tokenize.cache_clear()  # or a program that keeps asking would keep every text
        found = predict(self.reader, examples, self.hardware, label=None)
        rows = zip(found.questions, found.predictions, found.probabilities)
        return [Answer(index, q.options[index], probabilities) for q, index, probabilities in rows]


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    flags = cli.eval_flags(argv)
    if flags.compare:
        return compare.show(flags.compare, flags.against, flags.split)
    if flags.data is None:
        title = "the question"
        asked = [questions.typed((flags.passage, flags.question, flags.options), title)]
    else:
        title, asked = datasets.load_split(flags.data, flags.split, flags)
    if flags.predictions:
        scores.check_destination(flags.predictions, flags.data)

    hardware = device.detect(flags.device, flags.precision, flags.micro_tokens)
    saved = checkpoint.Saved(flags.run)
    examples = [saved.layout(question, saved.reads) for question in asked]
    checks.before_answering(title, examples, saved)

    reader = saved.reader().to(hardware.device)
    print(f"{saved.system}, reading the {saved.reads}, on {hardware}", file=sys.stderr)
    answers = predict(reader, examples, hardware)

    if flags.predictions:
        answers.save(flags.predictions)
    if flags.data is None:
        scores.show_answer(asked[0], answers.probabilities[0])
    else:
        scores.show(title, saved.system, answers, saved=bool(flags.predictions))
    if flags.explain:
        picture = flags.picture or flags.run / "co-attention.svg"
        explain.show(reader, saved.layout, asked[0], answers.predictions[0], hardware, picture)


if __name__ == "__main__":
    main()
