"""Score a saved reader, or let it answer questions."""

from nanomrc.errors import exit_on_ctrl_c, one_line_errors

if __name__ == "__main__":
    exit_on_ctrl_c(True)  # importing torch takes seconds, and Ctrl-C there would show a traceback

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import torch
from torch import Tensor

import model
from albert import attend
from data import Batch, Example
from model import HEADS, DumaReader, Reader, read
from nanomrc import device, eval_flags
from nanomrc.device import Hardware
from nanomrc.question import Question, sentences, typed
from nanomrc.runs import checkpoint
from nanomrc.sets import sources, splits
from nanomrc.sets.columns import Hints
from nanomrc.show import compare, explain, predictions, scores
from nanomrc.show.scores import Answers


def predict(
    reader: Reader, examples: list[Example], hardware: Hardware, label: str | None = "answering"
) -> Answers:
    """The softmax over each question's logits. The likeliest option is the reader's answer."""
    outputs = read(reader, examples, hardware, label)
    return Answers([e.question for e in examples], [z.softmax(0).tolist() for z, _ in outputs])


@dataclass(frozen=True)
class Answer:
    index: int  # counting from 0
    text: str
    probabilities: list[float]  # one for each option


class TrainedReader:
    """A saved reader, ready for questions. This is what `nanomrc.load` gives."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.saved, self.hardware = checkpoint.find(name, HEADS), hardware
        self.reader, self.layout = model.load(self.saved)
        self.reader.to(hardware.device)

    @overload
    def answer(self, passage: str, question: str, options: Sequence[str]) -> Answer: ...
    @overload
    def answer(self, passage: Iterable[Mapping | Sequence]) -> list[Answer]: ...

    def answer(self, passage: Any, question: Any = None, options: Any = None) -> Any:
        """Answer one question, or a list of them: dicts or tuples of these three things."""
        is_list = isinstance(passage, Iterable) and not isinstance(passage, str)
        if question is not None or options is not None or not is_list:
            return self.answer([(passage, question, options)])[0]
        examples = [self.layout(typed(q, f"question {i}")) for i, q in enumerate(passage, 1)]
        found = predict(self.reader, examples, self.hardware, label=None)
        rows = zip(found.questions, found.predictions, found.probabilities)
        return [Answer(index, q.options[index], probabilities) for q, index, probabilities in rows]

    # ---- What does an answer rest on?

    def leave_each_out(self, q: Question, text: str, choice: int) -> list[tuple[str, float]]:
        """Each sentence of `text`, and how far the probability of `choice` falls without it."""
        layout, parts = replace(self.layout, reads="passage", selector=None), sentences(text)
        passages = [text, *(" ".join(parts[:i] + parts[i + 1 :]) for i in range(len(parts)))]
        outputs = read(
            self.reader, [layout(replace(q, passage=x)) for x in passages], self.hardware
        )
        # In fp32 a sure reader's probabilities would all round to 1.
        whole, *without = (float(logits.double().softmax(0)[choice]) for logits, _ in outputs)
        return [(part, whole - p) for part, p in zip(parts, without)]

    @torch.no_grad()
    def co_attention(self, example: Example, option: int) -> tuple[list, list, list[Tensor]]:
        """The passage's P tokens, the query's Q, and DUMA's two (P, Q) maps: the heads' mean."""
        assert isinstance(self.reader, DumaReader)
        s = min(option, len(example.sequences) - 1)  # the option's sequence, if it has its own
        x, ids = self.reader.encode(Batch([example], self.hardware))[0, s], example.sequences[s]
        passage, query = list(example.passage), list(example.options[option])
        attention = self.reader.duma.attention
        q, k = attention.split_heads(attention.query(x)), attention.split_heads(attention.key(x))

        def weights(reading: list[int], read: list[int]) -> Tensor:
            """With the identity matrix as its values, attention gives its own weights."""
            eye = torch.eye(len(read), device=x.device)
            return attend(q[:, reading], k[:, read], eye, eye.sum(0) > 0).mean(0).cpu()

        words = [[*map(self.layout.tokenizer.piece, ids[x].tolist())] for x in (passage, query)]
        return words[0], words[1], [weights(passage, query), weights(query, passage).T]

    def explain(self, example: Example, choice: int, picture: Path) -> None:
        q, text = example.question, self.layout.text(example.question)
        if not example.passage:
            return print("\nThere is no passage, so there is nothing to leave out.")
        if self.layout.selector:
            print(
                f"\nThis reader keeps up to {self.layout.selector.keep} sentences, the best first."
            )
        if example.stretch:
            text = explain.part_read(text, example.stretch, self.layout.tokenize)
        explain.show_falls(self.leave_each_out(q, text, choice))
        if isinstance(self.reader, DumaReader):
            explain.draw(picture, q.options[choice], *self.co_attention(example, choice))


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    flags = eval_flags.parse(argv)
    if flags.compare:
        return compare.show(flags.compare, flags.against, flags.split)
    hints = Hints(flags.encoding, flags.columns, flags.answers_from, flags.document)
    if flags.data is None:
        asked = [typed((flags.passage, flags.question, flags.options), "the question")]
        asked = [replace(q, evidence=q.passage) for q in sources.with_document(asked, hints)]
    else:
        corpus, split = sources.load_split(flags.data, flags.split, hints)
        asked = corpus.splits[split]
    if flags.predictions:
        predictions.check_destination(flags.predictions, flags.data)
    if flags.explain:
        explain.check_destination(flags.picture)

    hardware = device.detect(flags.device, flags.precision, flags.micro_tokens)
    trained = TrainedReader(flags.run, hardware)
    examples, system = [trained.layout(question) for question in asked], trained.saved.system
    print(f"{system}, reading the {trained.layout.reads}, on {hardware}", file=sys.stderr)
    answers = predict(trained.reader, examples, hardware)

    if flags.predictions:
        predictions.save(answers, flags.predictions)
    if flags.data is None:
        scores.show_answer(asked[0], answers.probabilities[0])
        if flags.explain:
            trained.explain(examples[0], answers.predictions[0], flags.picture)
    else:
        new = splits.untrained(corpus, split, checkpoint.trained_on(trained.saved.source))
        predictions.show(corpus.title(split), system, answers, new, saved=bool(flags.predictions))


if __name__ == "__main__":
    main()
