from dataclasses import replace

import pytest
import torch
from conftest import ALIKE, CPU, new_layout, new_reader

from albert import Albert
from data import Batch
from experiments.baselines import Bidaf, Pipeline


@pytest.mark.parametrize("contextual", [False, True])
def test_bidafs_logits_do_not_depend_on_the_batch(tiny, tok, contextual):
    examples = [new_layout(tok, "one-pass", 128)(question) for question in ALIKE]
    reader = Bidaf(Albert.from_pretrained(tiny), "bidaf" + "-contextual" * contextual).eval()
    together, _ = reader(Batch(examples, CPU))
    for row, example in zip(together, examples):
        [alone], _ = reader(Batch([example], CPU))
        torch.testing.assert_close(row, alone)


@pytest.mark.parametrize("contextual", [False, True])
def test_a_pipeline_learns_to_write_evidence_and_is_scored_without_it(tiny, tok, contextual):
    layout, teacher = new_layout(tok, "opt", 128), new_reader(tiny, "opt")
    reader = Pipeline(Albert.from_pretrained(tiny), contextual, teacher, layout)
    optimizer = torch.optim.Adam(reader.parameters(), 5e-3)
    for _ in range(120):
        reader(Batch([layout(q) for q in ALIKE], CPU))[0].mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    found, _ = reader.eval()(Batch([layout(replace(q, evidence=None)) for q in ALIKE], CPU))
    wanted, _ = new_reader(tiny, "opt")(
        Batch([*map(replace(layout, reads="evidence"), ALIKE)], CPU)
    )
    torch.testing.assert_close(found, wanted)
