"""DUMA, dual multi-head co-attention (Zhu et al., 2020), as Wan (2020, section 2.1) uses it.

Having read everything once, look back at the passage with the option in mind, and back at the
option with the passage in mind. Summarise both looks.

"Query" here is the question with one option. In the attention, each side asks in its turn.
"""

import torch
from torch import Tensor, nn

from albert import Attention


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """The mean of x (…, T, H) over the tokens where mask (…, T) is True, or zero if there are none.

    DUMA's authors' code averages over padding too, so a question's logits change with the longest
    passage beside it. Ours do not.
    """
    weights = mask / mask.sum(-1, keepdim=True).clamp(min=1)
    return (x * weights[..., None]).sum(-2)


class Duma(nn.Module):
    def __init__(self, width: int, heads: int, layers: int = 1) -> None:
        super().__init__()
        # One attention serves both directions. There is no residual, LayerNorm or feed-forward,
        # and no output projection: before a mean and a linear classifier it would add nothing.
        self.attention = Attention(width, heads)
        self.stacked = nn.ModuleList(Attention(width, heads) for _ in range(layers - 1))

    def forward(
        self, passage: Tensor, in_passage: Tensor, query: Tensor, in_query: Tensor
    ) -> Tensor:
        """States (B, U, P, H) and (B, U, Q, H), each with its mask, to features (B, U, 2H).

        A passage that all the options share may be (B, 1, P, H).
        """
        for attention in [self.attention, *self.stacked]:  # Wan has just the one
            passage, query = (
                attention(passage, query, in_query[..., None, :]),  # the passage reads the query
                attention(query, passage, in_passage[..., None, :]),  # the query reads the passage
            )
        pooled = [masked_mean(passage, in_passage), masked_mean(query, in_query)]  # (B, U, H) each
        both = in_passage.any(-1) & in_query.any(-1)  # if one is empty, the other read only padding
        return torch.cat(pooled, dim=-1) * both[..., None]
