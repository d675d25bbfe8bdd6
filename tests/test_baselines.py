from dataclasses import replace

import pytest
import torch
from conftest import CPU, MIXED, new_reader

from data import Batch, Layout
from experiments.baselines import Bidaf, Pipeline


@pytest.mark.parametrize("contextual", [False, True])
def test_bidafs_logits_do_not_depend_on_the_batch(tiny, tok, contextual):
    examples = [Layout(tok, "one-pass", 128)(question) for question in MIXED]
    reader = Bidaf(str(tiny), contextual).eval()
    together, _ = reader(Batch(examples, CPU))
    for row, example in zip(together, examples):
        [alone], _ = reader(Batch([example], CPU))
        torch.testing.assert_close(row[: len(alone)], alone)
        assert (row[len(alone) :] == -torch.inf).all()


@pytest.mark.parametrize("contextual", [False, True])
def test_a_pipeline_learns_to_write_evidence_and_is_scored_without_it(tiny, tok, contextual):
    layout, teacher = Layout(tok, "opt", 128), new_reader(tiny, "opt")
    reader = Pipeline(str(tiny), contextual, teacher, layout)
    optimizer = torch.optim.Adam(reader.parameters(), 5e-3)
    for _ in range(120):
        reader(Batch([layout(q) for q in MIXED], CPU))[0].mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    found, _ = reader.eval()(Batch([layout(replace(q, evidence=None)) for q in MIXED], CPU))
    wanted, _ = new_reader(tiny, "opt")(Batch([layout(q, "evidence") for q in MIXED], CPU))
    torch.testing.assert_close(found, wanted)
