"""Score a saved reader, or let it answer questions."""

from nanomrc.errors import BadRows, InputError, exit_on_ctrl_c, one_line_errors

if __name__ == "__main__":
    exit_on_ctrl_c(True)  # importing torch takes seconds, and Ctrl-C there would show a traceback

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import torch
from torch import Tensor

import model
from albert import attend
from data import Batch, Example
from model import DumaReader, Reader, read
from nanomrc import device, eval_flags
from nanomrc.device import Hardware
from nanomrc.eval_flags import EvalFlags
from nanomrc.question import Question, problems, typed
from nanomrc.runs import checkpoint
from nanomrc.sets import documents, sources, splits
from nanomrc.sets.columns import Hints
from nanomrc.show import compare, explain, predictions, quiz, scores
from nanomrc.show.scores import Answers
from nanomrc.terminal import note, say
from nanomrc.text.sentences import sentences


def predict(
    reader: Reader, examples: list[Example], hardware: Hardware, label: str | None = "answering"
) -> Answers:
    """The softmax over each question's logits. The likeliest option is the reader's answer."""
    outputs = read(reader, examples, hardware, label)
    probabilities = [logits.softmax(0).tolist() for logits, _ in outputs]
    return Answers([example.question for example in examples], probabilities)


@dataclass(frozen=True)
class Answer:
    index: int  # counting from 0
    text: str
    probabilities: list[float]  # one for each option


class TrainedReader:
    """A saved reader, ready for questions. This is what `nanomrc.load` gives."""

    def __init__(self, name: str, hardware: Hardware, head: str | None = None) -> None:
        self.hardware = hardware
        self.saved = model.find(name, head)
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
        answers = []
        for q, probabilities in zip(found.questions, found.probabilities):
            index = probabilities.index(max(probabilities))
            answers.append(Answer(index, q.options[index], probabilities))
        return answers

    def answer_all(self, questions: list[Question]) -> tuple[Answers, dict[int, Example]]:
        """One that cannot be answered keeps its place. The others' examples come by their place."""
        questions = list(questions)
        examples = {}
        for i, q in enumerate(questions):
            try:
                if q.options:
                    examples[i] = self.layout(q)
            except InputError as error:
                questions[i] = replace(q, problem=str(error))
        if not examples:
            raise BadRows(problems(questions))
        found = predict(self.reader, list(examples.values()), self.hardware)
        probabilities = dict(zip(examples, found.probabilities))
        in_order = [probabilities.get(i, []) for i in range(len(questions))]
        return Answers(questions, in_order), examples

    # ---- What does an answer rest on?

    def supporting_sentence(self, example: Example, choice: int) -> str:
        q = example.question
        text = self.layout.text(q)
        part = explain.characters_of(example.window, text, self.layout.tokenize)
        asked = [q.question, q.options[choice]]
        return explain.supporting_sentence(text, part, asked, self.layout.tokenize)

    def with_passages(self, questions: list[Question], passages: list[str]) -> list[Tensor]:
        """Each question's logits, when it is given that very passage."""
        layout = replace(self.layout, reads="passage", selector=None)
        changed = [replace(q, passage=text, document=None) for q, text in zip(questions, passages)]
        outputs = read(self.reader, list(map(layout, changed)), self.hardware)
        return [logits for logits, _ in outputs]

    def leave_each_out(self, q: Question, text: str, choice: int) -> list[tuple[str, float]]:
        """Each sentence of `text`, and how far the probability of `choice` falls without it."""
        parts = sentences(text)
        passages = [text] + [" ".join(parts[:i] + parts[i + 1 :]) for i in range(len(parts))]
        found = self.with_passages([q] * len(passages), passages)
        # In fp32 a sure reader's probabilities would all round to 1.
        whole, *without = [float(logits.double().softmax(0)[choice]) for logits in found]
        return [(part, whole - p) for part, p in zip(parts, without)]

    @torch.no_grad()
    def co_attention(self, example: Example, option: int) -> tuple[list, list, list[Tensor]]:
        """The passage's P tokens, the query's Q, and DUMA's two (P, Q) maps: the heads' mean."""
        assert isinstance(self.reader, DumaReader)
        s = min(option, len(example.sequences) - 1)  # the option's sequence, if it has its own
        sequence = example.sequences[s]
        x = self.reader.encode(Batch([example], self.hardware))[0, s]  # (T, H)
        attention = self.reader.duma.attention
        q = attention.split_heads(attention.query(x))
        k = attention.split_heads(attention.key(x))

        def weights(reading: list[int], read: list[int]) -> Tensor:
            """With the identity matrix as its values, attention gives its own weights."""
            identity = torch.eye(len(read), device=x.device)
            everywhere = torch.ones(len(read), dtype=torch.bool, device=x.device)
            return attend(q[:, reading], k[:, read], identity, everywhere).mean(0).cpu()

        def words(places: list[int]) -> list[str]:
            return [self.layout.tokenizer.piece(token) for token in sequence.ids[places].tolist()]

        passage, query = list(sequence.passage), example.options[option]
        return words(passage), words(query), [weights(passage, query), weights(query, passage).T]

    def explain_one(self, example: Example, choice: int, picture: Path) -> None:
        q = example.question
        if not example.sequences[0].passage:
            say("\nThere is no passage, so there is nothing to leave out.")
            return
        if self.layout.selector:
            say(f"\nThis reader keeps up to {self.layout.selector.keep} sentences, the best first.")
        text = self.layout.text(q)
        part = explain.characters_of(example.window, text, self.layout.tokenize)
        if example.window:
            explain.show_part(text, part)
        explain.show_falls(self.leave_each_out(q, text[part], choice))
        if isinstance(self.reader, DumaReader):
            explain.draw(picture, q.options[choice], *self.co_attention(example, choice))

    def explain_all(self, answers: Answers, examples: dict[int, Example]) -> list[dict[str, str]]:
        """For each question, a sentence that supports its answer, and the answer with no text."""
        asked = [example.question for example in examples.values()]
        blind = dict(zip(examples, self.with_passages(asked, [""] * len(asked))))
        explanations = []
        for i, (q, choice) in enumerate(zip(answers.questions, answers.predictions)):
            cells = ["", ""]
            if choice is not None:
                sentence = self.supporting_sentence(examples[i], choice)
                cells = [sentence, predictions.letter(q, int(blind[i].argmax()))]
            explanations.append(dict(zip(predictions.EXPLAINED, cells)))
        return explanations

    def show_what_was_read(self, examples: list[Example]) -> None:
        shares = []
        for example in examples:
            if example.window:
                text = self.layout.text(example.question)
                shares.append(len(example.window) / len(self.layout.tokenize(text)))
        quiz.show_parts_read(shares, len(examples))


# ---- The command


def load_reader(flags: EvalFlags) -> TrainedReader:
    if flags.predictions:
        predictions.check_destination(flags.predictions, flags.data)
    hardware = device.detect(flags.device, flags.precision, flags.micro_tokens)
    trained = TrainedReader(flags.run, hardware, flags.head)
    saved = trained.saved
    note(f"{saved.system}, reading the {saved.reads} with the {saved.head} head, on {hardware}")
    return trained


def ask_one(flags: EvalFlags) -> None:
    q = typed((flags.passage, flags.question, flags.options), "the question")
    [q] = documents.give([q], flags.document, flags.encoding)
    q = replace(q, evidence=q.passage)  # for a teacher
    if flags.explain:
        explain.check_destination(flags.picture)
    trained = load_reader(flags)

    example = trained.layout(q)
    answers = predict(trained.reader, [example], trained.hardware, label=None)
    [probabilities] = answers.probabilities
    if flags.predictions:
        predictions.save(answers, flags.predictions)
    trained.show_what_was_read([example])
    scores.show_answer(q, probabilities)
    if flags.explain:
        trained.explain_one(example, probabilities.index(max(probabilities)), flags.picture)


def ask_many(flags: EvalFlags, data: str) -> None:
    hints = Hints(flags.encoding, flags.columns, flags.answers_from, flags.document)
    corpus, split = sources.load_split(data, flags.split or "dev", hints)
    trained = load_reader(flags)

    answers, examples = trained.answer_all(corpus.splits[split])
    explanations = trained.explain_all(answers, examples) if flags.explain else None
    if flags.predictions:
        predictions.save(answers, flags.predictions, explanations)
    trained.show_what_was_read(list(examples.values()))
    new = splits.untrained(corpus, split, checkpoint.trained_on(trained.saved.source))
    title = corpus.title(split)
    quiz.show(title, trained.saved.system, answers, new, explanations, bool(flags.predictions))


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    flags = eval_flags.parse(argv)
    if flags.compare:
        compare.show(flags.compare, flags.against, flags.split)
    elif flags.data is None:
        ask_one(flags)
    else:
        ask_many(flags, flags.data)


if __name__ == "__main__":
    main()
