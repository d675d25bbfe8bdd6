"""ALBERT (Lan et al., 2020): BERT's encoder, made small by two ideas.

1. Factorized embeddings: tokens are looked up in a narrow table (E), then projected up to H.
2. One layer, applied at every depth. It saves parameters, not time.
Leave both out and it is BERT again, so this file loads BERT's weights too.

Shape letters, here and in the other modules:
    B rows of a batch    U options of a question    S sequences of a question: U, or 1
    T tokens of a sequence, with its padding; P of its passage; Q of a question with one option
    H hidden width       A attention heads          E embedding width
    F width of an option's features: H, or 2H from DUMA
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from nanomrc.errors import InputError
from nanomrc.pretrained import hub, weights

# The switch in `attend`: on these devices, torch's fused kernel replaces the written-out lines.
FUSED_ATTENTION = {"cuda", "mps"}


def gelu_new(x: Tensor) -> Tensor:
    """GELU's tanh form. A CPU is quicker at the exact form, and bf16's rounding hides the gap."""
    return F.gelu(x, approximate="none" if x.is_cpu and x.dtype == torch.bfloat16 else "tanh")


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = dict(
    gelu_new=gelu_new, gelu=F.gelu, relu=F.relu
)


@dataclass(frozen=True)
class Config:
    """The keys of a published config.json. The comments give albert-base-v2's values."""

    vocab_size: int  # 30,000
    embedding_size: int  # E = 128
    hidden_size: int  # H = 768
    intermediate_size: int  # 3,072
    num_hidden_layers: int  # 12
    num_attention_heads: int  # A = 12
    max_position_embeddings: int  # 512
    hidden_act: str  # gelu_new
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.0  # v2 is known to diverge with dropout inside the encoder
    attention_probs_dropout_prob: float = 0.0
    classifier_dropout_prob: float = 0.1
    model_type: str = "albert"  # or "bert"

    @classmethod
    def from_pretrained(cls, name_or_folder: str | Path) -> "Config":
        config = cls(**hub.read_config(name_or_folder, cls))
        if config.hidden_act not in ACTIVATIONS:
            raise InputError(f"{name_or_folder}: unknown activation {config.hidden_act!r}")
        return config


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, dropout: float = 0.0) -> Tensor:
    """softmax(q kᵀ / √d) v, for q (B, A, Tq, d), and k and v (B, A, Tk, d).

    `mask` is False where not to look. In DUMA, every shape has B, U in place of B.
    """
    scale = 1 / q.shape[-1] ** 0.5
    additive_mask = torch.where(mask, 0.0, -1e4).to(q.dtype)  # -inf could give NaN
    plain = q.dim() == 4 and q.shape[:2] == k.shape[:2]  # on MPS, other shapes break the kernel
    if plain and q.device.type in FUSED_ATTENTION:
        return F.scaled_dot_product_attention(q, k, v, additive_mask, dropout, scale=scale)
    scores = (q * scale) @ k.mT + additive_mask  # (B, A, Tq, Tk)
    return F.dropout(scores.softmax(-1), dropout) @ v  # (B, A, Tq, d)


class Attention(nn.Module):
    """Multi-head attention: each token of `x` reads those of `context`."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.heads = heads
        self.dropout = dropout

    def split_heads(self, x: Tensor) -> Tensor:
        """(B, T, H) -> (B, A, T, d), where d = H / A."""
        return x.unflatten(-1, (self.heads, -1)).transpose(-3, -2)

    def forward(self, x: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        """`mask` has a column for each token of `context`, and one row, or one for each of `x`."""
        q = self.split_heads(self.query(x))
        k = self.split_heads(self.key(context))
        v = self.split_heads(self.value(context))
        mask = mask.unsqueeze(-3)  # the same for every head
        read = attend(q, k, v, mask, self.dropout if self.training else 0.0)
        return read.transpose(-3, -2).flatten(-2)  # (B, A, T, d) -> (B, T, H)


class Layer(nn.Module):
    """Self-attention, then a feed-forward network; each is added to its input, then normalised."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        H = config.hidden_size
        heads = config.num_attention_heads
        self.attention = Attention(H, heads, config.attention_probs_dropout_prob)
        self.attention_out = nn.Linear(H, H)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.attention_norm = nn.LayerNorm(H, config.layer_norm_eps)
        self.ffn_in = nn.Linear(H, config.intermediate_size)
        self.activation = ACTIVATIONS[config.hidden_act]
        self.ffn_out = nn.Linear(config.intermediate_size, H)
        self.ffn_dropout = self.dropout if config.model_type == "bert" else nn.Identity()
        self.ffn_norm = nn.LayerNorm(H, config.layer_norm_eps)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """(B, T, H) -> (B, T, H)"""
        attended = self.attention_out(self.attention(x, x, mask))
        x = self.attention_norm(x + self.dropout(attended))
        fed = self.ffn_out(self.activation(self.ffn_in(x)))
        return self.ffn_norm(x + self.ffn_dropout(fed))


class Albert(nn.Module):
    def __init__(self, config: Config, pooler: bool = True) -> None:
        super().__init__()
        self.config = config
        E, H = config.embedding_size, config.hidden_size
        self.words = nn.Embedding(config.vocab_size, E)
        self.segments = nn.Embedding(config.type_vocab_size, E)  # the first text, or the second
        self.positions = nn.Embedding(config.max_position_embeddings, E)
        self.embedding_norm = nn.LayerNorm(E, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        albert = config.model_type == "albert"
        self.projection = nn.Linear(E, H) if albert else nn.Identity()  # idea 1
        distinct = 1 if albert else config.num_hidden_layers  # idea 2
        self.layers = nn.ModuleList(Layer(config) for _ in range(distinct))
        self.pooler = nn.Linear(H, H) if pooler else None  # only the [CLS] head uses it
        self.recompute = False  # keep only each layer's input, and redo the rest when going back

    def forward(
        self,
        input_ids: Tensor,  # (B, T)
        token_type_ids: Tensor,  # (B, T): each token's segment
        attention_mask: Tensor,  # (B, T), 0 at the padding; or (B, T, T), who may read whom
        position_ids: Tensor | None = None,  # (B, T); by default 0, 1, 2, …
    ) -> Tensor:
        """Each token's state, (B, T, H). It is zero at the padding."""
        B, T = input_ids.shape
        if position_ids is None:
            position_ids = torch.arange(T, device=input_ids.device)
        mask = attention_mask.bool().reshape(B, -1, T)  # (B, 1, T) or (B, T, T)

        x = self.words(input_ids) + self.segments(token_type_ids) + self.positions(position_ids)
        x = self.projection(self.dropout(self.embedding_norm(x)))  # (B, T, E) -> (B, T, H)
        for depth in range(self.config.num_hidden_layers):
            layer = self.layers[depth % len(self.layers)]  # in ALBERT, always the same one
            if self.recompute and self.training:
                x = checkpoint(layer, x, mask, use_reentrant=False)
            else:
                x = layer(x, mask)
        is_real = mask.any(1)  # (B, T): nothing reads the padding
        return x.float() * is_real[:, :, None]

    @classmethod
    def from_pretrained(cls, name_or_folder: str | Path, dropout: float | None = None) -> "Albert":
        """Load from the hub or a folder, in eval mode. `dropout` overrides all three dropouts."""
        config = Config.from_pretrained(name_or_folder)
        if dropout is not None:
            config = replace(
                config,
                hidden_dropout_prob=dropout,
                attention_probs_dropout_prob=dropout,
                classifier_dropout_prob=dropout,
            )
        found = weights.read_encoder(name_or_folder, config.model_type)
        model = cls(config, pooler=any(name.startswith("pooler.") for name in found))
        weights.copy(found, model.published_weights(), name_or_folder)
        return model.eval()

    def published_weights(self) -> dict[str, Tensor]:
        """Our tensors (not copies), under the names that published files give them."""
        column = ["albert", "bert"].index(self.config.model_type)
        names = {ours: theirs[column] for ours, theirs in NAMES.items()}
        for i in range(len(self.layers)):
            layer = [f"encoder.albert_layer_groups.{i}.albert_layers.0", f"encoder.layer.{i}"]
            for ours, theirs in LAYER_NAMES.items():
                names[f"layers.{i}.{ours}"] = f"{layer[column]}.{theirs[column]}"
        renamed = {}
        for name, tensor in self.state_dict().items():
            module, kind = name.rsplit(".", 1)
            renamed[f"{names[module]}.{kind}"] = tensor
        return renamed


# Our name: (ALBERT's, BERT's)
NAMES = {
    "words": ("embeddings.word_embeddings", "embeddings.word_embeddings"),
    "segments": ("embeddings.token_type_embeddings", "embeddings.token_type_embeddings"),
    "positions": ("embeddings.position_embeddings", "embeddings.position_embeddings"),
    "embedding_norm": ("embeddings.LayerNorm", "embeddings.LayerNorm"),
    "projection": ("encoder.embedding_hidden_mapping_in", None),
    "pooler": ("pooler", "pooler.dense"),
}
LAYER_NAMES = {
    "attention.query": ("attention.query", "attention.self.query"),
    "attention.key": ("attention.key", "attention.self.key"),
    "attention.value": ("attention.value", "attention.self.value"),
    "attention_out": ("attention.dense", "attention.output.dense"),
    "attention_norm": ("attention.LayerNorm", "attention.output.LayerNorm"),
    "ffn_in": ("ffn", "intermediate.dense"),
    "ffn_out": ("ffn_output", "output.dense"),
    "ffn_norm": ("full_layer_layer_norm", "output.LayerNorm"),
}
