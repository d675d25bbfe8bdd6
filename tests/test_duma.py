import torch
from conftest import CPU

from duma import Duma
from packing import Packing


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
    x, rows = torch.cat([passage, query]), torch.arange(14)
    got = duma(x, rows[:9], Packing([7, 2], CPU), rows[9:], Packing([1, 4], CPU))
    torch.testing.assert_close(got, torch.stack(expected))
