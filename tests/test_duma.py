import torch
from torch.nn.utils.rnn import pad_sequence

from duma import Duma


def test_duma_is_one_multi_head_attention_used_both_ways_then_averaged():
    torch.manual_seed(0)
    duma, reference = Duma(8, 2), torch.nn.MultiheadAttention(8, 2)
    maps = [duma.attention.query, duma.attention.key, duma.attention.value]
    reference.in_proj_weight.data = torch.cat([linear.weight for linear in maps])
    reference.in_proj_bias.data = torch.cat([linear.bias for linear in maps])
    reference.out_proj.weight.data = torch.eye(8)
    passage, query = torch.randn(9, 8), torch.randn(5, 8)

    expected = [
        torch.cat([reference(p, q, q)[0].mean(0), reference(q, p, p)[0].mean(0)])
        for p, q in zip(passage.split([7, 2]), query.split([1, 4]))
    ]
    parts = []
    for states, lengths in [(passage, [7, 2]), (query, [1, 4])]:
        padded = pad_sequence(states.split(lengths), True, padding_value=9.0)
        parts += [padded[None], (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None])[None]]
    torch.testing.assert_close(duma(*parts)[0], torch.stack(expected))


def test_a_second_layer_reads_what_the_first_gave():
    duma, passage, query = Duma(8, 2, layers=2), torch.randn(1, 1, 5, 8), torch.randn(1, 1, 3, 8)
    first, second, everywhere = duma.attention, duma.stacked[0], torch.ones(1, 1, dtype=torch.bool)
    p, q = first(passage, query, everywhere), first(query, passage, everywhere)
    expected = torch.cat([second(p, q, everywhere).mean(2), second(q, p, everywhere).mean(2)], 2)
    got = duma(passage, passage[..., 0] < 99, query, query[..., 0] < 99)
    torch.testing.assert_close(got, expected)
