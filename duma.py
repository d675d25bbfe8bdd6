"""DUMA, dual multi-head co-attention (Zhu et al., 2020), as Wan (2020, section 2.1) uses it.

Having read everything once, look back at the passage with the option in mind, and back at the
option with the passage in mind. Summarise both looks.

"Query" here is the question with one option. In the attention, each side asks in its turn.
"""

import torch
from torch import Tensor, nn

from albert import Attention


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """The mean of x (…, T, H) over the tokens where mask (…, T) is True.

    DUMA's authors' code pads every sequence to one fixed length and averages over that padding
    too, so its logits depend on that length. Ours do not.
    """
    weights = mask / mask.sum(-1, keepdim=True)
    return (x * weights[..., None]).sum(-2)


class Duma(nn.Module):
    def __init__(self, width: int, heads: int, layers: int = 1) -> None:
        super().__init__()
        # One attention serves both directions. There is no residual, LayerNorm or feed-forward,
        # and no output projection: before a mean and a linear classifier it would add nothing.
        self.attention = Attention(width, heads)
        # With more layers, the authors' code applies that attention again. Ours each have weights.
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
        return torch.cat(pooled, dim=-1)
