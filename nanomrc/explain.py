"""Ask a reader one question, and find out what its answer rests on."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from albert import attend
from data import Batch, Example, Layout
from model import Reader, read
from nanomrc import checkpoint, storage
from nanomrc.device import Hardware
from nanomrc.questions import Question, sentences

HOW_TO_DRAW = 'Pictures need matplotlib: in the project\'s folder, run pip install ".[plot]"'


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def sentences_read(question: Question, layout: Layout) -> list[str]:
    """Those that begin before the passage is cut. The others cannot have mattered."""
    room, kept = len(layout(question).passage), []
    for sentence in sentences(question.passage):
        if room > 0:
            kept.append(sentence)
        room -= len(layout.tokenize(sentence))
    return kept


def leave_each_out(
    reader: Reader, layout: Layout, question: Question, hardware: Hardware
) -> list[tuple[str, float]]:
    """Each sentence, and how far the probability of the reader's answer falls without it."""
    parts = sentences_read(question, layout)
    passages = [" ".join(parts[:i] + parts[i + 1 :]) for i in range(len(parts))]
    examples = [layout(replace(question, passage=text)) for text in [question.passage, *passages]]
    # In fp32 a sure reader's probabilities would all round to 1.
    whole, *without = (logits.double().softmax(0) for logits, _ in read(reader, examples, hardware))
    choice = whole.argmax()
    return [(part, float(whole[choice] - p[choice])) for part, p in zip(parts, without)]


@torch.no_grad()
def co_attention(
    reader: Reader, layout: Layout, example: Example, option: int, hardware: Hardware
) -> tuple[list[str], list[str], list[Tensor]]:
    """The passage's P tokens, the query's Q, and DUMA's two (P, Q) maps, averaged over heads."""
    assert reader.duma
    s = min(option, len(example.sequences) - 1)  # the option's sequence, if it has its own
    x, ids = reader.eval().encode(Batch([example], hardware))[0, s], example.sequences[s]  # (T, H)
    passage, query = list(example.passage), list(example.options[option])
    attention = reader.duma.attention
    q, k = attention.split_heads(attention.query(x)), attention.split_heads(attention.key(x))

    def weights(reading: list[int], read: list[int]) -> Tensor:
        """With the identity matrix as its values, attention gives its own weights."""
        eye = torch.eye(len(read), device=x.device).expand(len(q), -1, -1)
        everywhere = torch.ones(1, len(read), dtype=torch.bool, device=x.device)
        return attend(q[:, reading], k[:, read], eye, everywhere).mean(0).cpu()

    words = [[*map(layout.tokenizer.piece, ids[part].tolist())] for part in (passage, query)]
    return words[0], words[1], [weights(passage, query), weights(query, passage).T]


def show(
    reader: Reader, layout: Layout, question: Question, choice: int, hardware: Hardware, path: Path
) -> None:
    if layout.selector:  # select once, or another sentence would take the place of each left out
        question = replace(question, passage=layout.text(question, "passage"))
        print(f"\nThis reader keeps up to {layout.selector.keep} sentences, the likeliest first.")
        layout = checkpoint.with_selector(layout, None)
    falls = leave_each_out(reader, layout, question, hardware)
    if not any(layout.tokenize(sentence) for sentence, _ in falls):
        print("\nThe passage is empty, so there is nothing to leave out.")
        return
    print("\nWithout each sentence, the answer's probability changes by (in points):")
    for sentence, fall in falls:
        print(f"{-100 * fall:+z7.1f}  {'#' * round(10 * fall):<10}  {sentence}")
    if unread := len(sentences(question.passage)) - len(falls):
        print(f"The last {unread:,} did not fit, and went unread.")
    if reader.duma and not can_draw():
        print(f"\nThe co-attention is not drawn. {HOW_TO_DRAW}")
    elif reader.duma:
        from nanomrc import plots

        found = co_attention(reader, layout, layout(question), choice, hardware)
        if found[1]:  # a question and option with no words have nothing to draw
            storage.write_bytes(path, plots.co_attention(question.options[choice], *found))
            print(f"\nThe co-attention is drawn in {path}; open it in a browser.")
