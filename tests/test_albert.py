import json
import shutil

import pytest
import torch
import transformers
from conftest import REAL_MODELS, reference_model
from safetensors.torch import load_file, save_file

import albert
from albert import Albert
from nanomrc.errors import InputError

LAYER = "encoder.albert_layer_groups.0.albert_layers.0"


def inputs(vocabulary=256):
    torch.manual_seed(1)
    mask = (torch.arange(20) < torch.tensor([[20], [7], [1], [20]])).long()
    mask[3, :5] = 0  # padded on the left
    return torch.randint(5, vocabulary, (4, 20)), torch.randint(2, (4, 20)), mask


def their_states(model, ids, segments, mask):
    return model(ids, attention_mask=mask, token_type_ids=segments).last_hidden_state


@pytest.mark.parametrize("kind", [transformers.AlbertModel, transformers.BertModel])
@pytest.mark.parametrize("activation", ["gelu_new", "gelu", "relu"])
def test_states_and_gradients_match_transformers(tmp_path, kind, activation):
    theirs = reference_model(kind, hidden_act=activation)
    for parameter in theirs.parameters():  # biases start at 0 and gains at 1, which hides mix-ups
        parameter.data += 0.1 * torch.randn_like(parameter)
    theirs.save_pretrained(tmp_path)
    ours = Albert.from_pretrained(tmp_path)
    ids, segments, mask = inputs()
    got = ours(ids, segments, mask)[mask.bool()]
    expected = their_states(theirs, ids, segments, mask)[mask.bool()]
    torch.testing.assert_close(got, expected)

    direction = torch.randn_like(got)
    (got * direction).sum().backward()
    (expected * direction).sum().backward()
    for name, parameter in zip(ours.published_weights(), ours.parameters(), strict=True):
        reference = theirs.get_parameter(name)
        torch.testing.assert_close(parameter.grad, reference.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.download
@torch.no_grad()
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_weights_match_transformers(name):
    theirs = transformers.AutoModel.from_pretrained(name)
    ids, segments, mask = inputs(theirs.config.vocab_size)
    got = Albert.from_pretrained(name)(ids, segments, mask)
    assert got.shape == (4, 20, 768)
    assert (got - their_states(theirs, ids, segments, mask))[mask.bool()].abs().max() < 1e-3


@pytest.mark.parametrize(
    "width, heads, activation",
    [(312, 12, "gelu"), (768, 12, "relu"), (1024, 16, "relu"), (4096, 16, "relu")],
    ids=["tiny", "base", "large", "xxlarge"],
)
@torch.no_grad()
def test_chinese_alberts_shapes_match_transformers(tmp_path, width, heads, activation):
    """Random weights, two layers and a narrow feed-forward; stored as the older files are."""
    sizes = dict(embedding_size=128, hidden_size=width, num_attention_heads=heads)
    theirs = reference_model(
        transformers.AlbertForMaskedLM, **sizes, hidden_act=activation, initializer_range=0.02
    )
    theirs.config.save_pretrained(tmp_path)
    torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    ids, segments, mask = inputs()
    got = Albert.from_pretrained(tmp_path)(ids, segments, mask)
    assert (got - their_states(theirs.albert, ids, segments, mask))[mask.bool()].abs().max() < 1e-4


def test_a_bin_file_cannot_run_code(tiny, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    shutil.copy(tiny / "config.json", tmp_path)
    torch.save({"weight": Touch()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="not a file of weights"):
        Albert.from_pretrained(tmp_path)
    assert not (tmp_path / "touched").exists()


def test_the_fused_attention_equals_the_written_even_with_nothing_to_read(monkeypatch):
    q, k, v = (torch.randn(4, 2, n, 8, requires_grad=True) for n in (5, 4, 4))
    mask = (torch.arange(4) < torch.tensor([[4], [2], [0], [1]]))[:, None, None]
    results = []
    for devices in (set(), {"cpu"}):
        monkeypatch.setattr(albert, "FUSED_ATTENTION", devices)
        output = albert.attend(q, k, v, mask) * mask.any(-1, keepdim=True)
        results.append((output, *torch.autograd.grad(output.square().sum(), (q, k, v))))
    torch.testing.assert_close(*results)


def test_states_are_zero_at_the_padding(tiny):
    ids, segments, mask = inputs()
    assert torch.equal(Albert.from_pretrained(tiny)(ids, segments, mask).any(2), mask.bool())


def test_an_older_bin_file_loads(tiny, tmp_path):
    shutil.copy(tiny / "config.json", tmp_path)
    extra = {"albert.embeddings.position_ids": torch.arange(128)}
    torch.save(load_file(tiny / "model.safetensors") | extra, tmp_path / "pytorch_model.bin")
    states = [Albert.from_pretrained(folder)(*inputs()) for folder in (tiny, tmp_path)]
    assert torch.equal(*states)


@pytest.mark.parametrize(
    "tensors, config, message",
    [
        ({f"albert.{LAYER}.ffn.bias": None}, {}, "ffn.bias is missing"),
        ({f"albert.{LAYER}.ffn.bias": torch.zeros(1)}, {}, r"shape \[1\], not \[64\]"),
        ({"albert.encoder.extra": torch.zeros(1)}, {}, "unknown encoder tensor"),
        ({}, {"hidden_act": "swish"}, "unknown activation 'swish'"),
        ({}, {"model_type": "roberta"}, "a roberta model; we load ALBERT and BERT"),
    ],
)
def test_a_wrong_model_is_refused(tiny, tmp_path, tensors, config, message):
    weights = load_file(tiny / "model.safetensors") | tensors
    save_file({k: v for k, v in weights.items() if v is not None}, tmp_path / "model.safetensors")
    config = json.loads((tiny / "config.json").read_text()) | config
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        Albert.from_pretrained(tmp_path)


def test_dropout_can_be_overridden_and_acts_only_in_training(tiny):
    model, batch = Albert.from_pretrained(tiny, dropout=0.5), inputs()
    assert model.config.classifier_dropout_prob == model.layers[0].attention.dropout == 0.5
    assert torch.equal(model(*batch), model(*batch))
    assert not torch.equal(model.train()(*batch), model(*batch))


@pytest.mark.parametrize("kind", [transformers.AlbertModel, transformers.BertModel])
def test_shards_and_a_config_with_no_family_load(tmp_path, kind):
    reference_model(kind).save_pretrained(tmp_path / "whole")
    reference_model(kind).save_pretrained(old := tmp_path / "old", max_shard_size="20KB")
    config = json.loads((old / "config.json").read_text())
    for key in ["model_type", *["embedding_size"] * (kind is transformers.BertModel)]:
        config.pop(key)
    (old / "config.json").write_text(json.dumps(config))
    assert len(list(old.glob("*.safetensors"))) > 1
    assert torch.equal(*(Albert.from_pretrained(f)(*inputs()) for f in (tmp_path / "whole", old)))


@pytest.mark.parametrize("kind", [transformers.AlbertModel, transformers.BertModel])
def test_dropout_falls_where_it_does_in_transformers(tmp_path, kind):
    rates = dict(hidden_dropout_prob=0.2, attention_probs_dropout_prob=0.3)
    theirs = reference_model(kind, **rates, attn_implementation="eager")
    theirs.save_pretrained(tmp_path)
    ours = Albert.from_pretrained(tmp_path).train()
    ids, segments, mask = inputs()
    torch.manual_seed(2)
    got = ours(ids, segments, mask)
    torch.manual_seed(2)
    expected = their_states(theirs.train(), ids, segments, mask)
    torch.testing.assert_close(got[mask.bool()], expected[mask.bool()])
