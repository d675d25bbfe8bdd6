"""Ask a reader one question, and find out what its answer rests on."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

import files
import page
from data import Batch, Example, Layout
from hardware import Hardware
from model import Reader, read
from questions import Question, sentences


def sentences_read(question: Question, layout: Layout) -> list[str]:
    """Those that begin before the passage is cut. The others cannot have mattered."""
    room, kept = len(layout(question).sequences[0].passage), []
    for sentence in sentences(question.passage):
        if room > 0:
            kept.append(sentence)
        room -= len(layout.tokenize(sentence))
    return kept


def leave_each_out(
    reader: Reader, layout: Layout, question: Question, machine: Hardware
) -> list[tuple[str, float]]:
    """Each sentence, and how far the probability of the reader's answer falls without it."""
    parts = sentences_read(question, layout)
    passages = [" ".join(parts[:i] + parts[i + 1 :]) for i in range(len(parts))]
    examples = [layout(replace(question, passage=text)) for text in [question.passage, *passages]]
    # In fp32 a sure reader's probabilities would all round to 1.
    whole, *without = (logits.double().softmax(0) for logits, _ in read(reader, examples, machine))
    choice = whole.argmax()
    return [(part, float(whole[choice] - p[choice])) for part, p in zip(parts, without)]


@torch.no_grad()
def co_attention(
    reader: Reader, layout: Layout, example: Example, option: int, machine: Hardware
) -> tuple[list[str], list[str], list[Tensor]]:
    """The passage's P tokens, the query's Q, and DUMA's two (P, Q) maps, averaged over heads."""
    assert reader.duma
    batch = Batch([example], machine.device)
    x = reader.eval().encoder.encode(batch.ids, batch.segments, batch.positions, batch.sequences)
    q, k, _ = reader.duma.attention.project(x)  # (N, A, H/A) each
    passage = batch.passage.split(batch.passages.lengths)[option]
    query = batch.query.split(batch.queries.lengths)[option]

    def weights(reading: Tensor, read: Tensor) -> Tensor:
        scores = torch.einsum("iad,jad->aij", q[reading], k[read]) / q.shape[-1] ** 0.5
        return scores.softmax(-1).mean(0).cpu()

    words = [[*map(layout.tokenizer.piece, batch.ids[rows].tolist())] for rows in (passage, query)]
    return words[0], words[1], [weights(passage, query), weights(query, passage).T]


def show_answer(question: Question, probabilities: list[float]) -> None:
    choice = probabilities.index(max(probabilities))
    print(f"Answer: {question.options[choice]}")
    for i, (option, probability) in enumerate(zip(question.options, probabilities)):
        print(f"{'>' if i == choice else ' '} {probability:6.1%}  {option}")


def show_reasons(
    reader: Reader, layout: Layout, question: Question, choice: int, machine: Hardware, path: Path
) -> None:
    falls = leave_each_out(reader, layout, question, machine)
    if not any(layout.tokenize(sentence) for sentence, _ in falls):
        print("\nThe passage is empty, so there is nothing to leave out.")
        return
    print("\nWithout each sentence, the answer's probability changes by (in points):")
    for sentence, fall in falls:
        print(f"{-100 * fall:+z7.1f}  {'#' * round(10 * fall):<10}  {sentence}")
    if unread := len(sentences(question.passage)) - len(falls):
        print(f"The last {unread:,} did not fit, and went unread.")
    if reader.duma and not page.can_draw():
        print(f"\nThe co-attention is not drawn. {page.HOW_TO_DRAW}")
    elif reader.duma:
        import plots

        found = co_attention(reader, layout, layout(question), choice, machine)
        if found[1]:  # a question and option with no words have nothing to draw
            files.write_bytes(path, plots.co_attention(question.options[choice], *found))
            print(f"\nThe co-attention is drawn in {path}; open it in a browser.")
