"""DUMA, dual multi-head co-attention (Zhu et al., 2020), as Wan (2020, section 2.1) uses it.

Having read everything once, look back at the passage with the option in mind, and back at the
option with the passage in mind. Summarise both looks.
"""

import torch
from torch import Tensor, nn

from albert import Attention
from packing import Packing


class Duma(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        # One attention serves both directions. There is no residual, LayerNorm or feed-forward,
        # and no output projection: before a mean and a linear classifier it would add nothing.
        self.attention = Attention(width, heads)

    def forward(
        self, x: Tensor, passage: Tensor, passages: Packing, query: Tensor, queries: Packing
    ) -> Tensor:
        """States (N, H) and the rows of M passages and queries (question + option) to (M, 2H)."""
        projected = self.attention.project(x)
        # In one pass a passage's rows come once for each option. Going back, x[rows] would add up
        # their gradients in no fixed order, and a run could not be repeated to the bit.
        passage_q, passage_k, passage_v = (part.index_select(0, passage) for part in projected)
        query_q, query_k, query_v = (part.index_select(0, query) for part in projected)
        passage_reads_query = self.attention(passage_q, query_k, query_v, passages, queries)
        query_reads_passage = self.attention(query_q, passage_k, passage_v, queries, passages)
        # The authors' code averages over padding too, so a question's logits change with the
        # longest passage beside it. These means cover real tokens only.
        pooled = [passages.mean(passage_reads_query), queries.mean(query_reads_passage)]
        return torch.cat(pooled, dim=1)
