"""ALBERT (Lan et al., 2020): BERT's encoder, made small by two ideas.

1. Factorized embeddings: tokens are looked up in a narrow table (E), then projected up to H.
2. One layer, applied at every depth. It saves parameters, not time.
Leave both out and it is BERT again, so this file loads BERT's weights too.

Shape letters, here and in the other modules:
    B questions    U options of a question    M options in a batch    S sequences
    T tokens of a sequence    N tokens in a batch    H hidden width    A attention heads
A batch is packed: its sequences lie end to end in one (N, H) tensor, with no padding.
"""

from dataclasses import MISSING, dataclass, fields, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

import hub
from errors import InputError
from packing import Packing

ACTIVATIONS = {"gelu_new": nn.GELU(approximate="tanh"), "gelu": nn.GELU(), "relu": nn.ReLU()}

Rows = tuple[Tensor, Packing]  # some of the N rows, and how many of them each sequence has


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
        found = hub.read_config(name_or_folder)
        if found.get("model_type") == "bert":
            found["embedding_size"] = found.get("hidden_size")
        elif (kind := found.get("model_type", "albert")) != "albert":
            raise InputError(f"{name_or_folder}: is a {kind} model, not ALBERT or BERT")
        for field in fields(cls):
            if field.default is MISSING and field.name not in found:
                raise InputError(f"{name_or_folder}: config.json lacks {field.name}")
        if found["hidden_act"] not in ACTIVATIONS:
            raise InputError(f"{name_or_folder}: unknown activation {found['hidden_act']!r}")
        return cls(**{f.name: found[f.name] for f in fields(cls) if f.name in found})


class Attention(nn.Module):
    """Multi-head attention: each sequence of queries reads the matching sequence of keys."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.heads = heads
        self.dropout = dropout

    def project(self, x: Tensor) -> list[Tensor]:
        """Every token's query, key and value: (N, H) -> three of (N, A, H/A)."""
        linears = self.query, self.key, self.value
        return [linear(x).unflatten(1, (self.heads, -1)) for linear in linears]

    def forward(self, q: Tensor, k: Tensor, v: Tensor, queries: Packing, keys: Packing) -> Tensor:
        function = attend_in_turn if q.device.type == "cpu" else attend_at_once
        dropout = self.dropout if self.training else 0.0
        return function(q, k, v, queries, keys, dropout).flatten(1)  # (N, A, H/A) -> (N, H)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float) -> Tensor:
    """softmax(Q Kᵀ / √d) V, on (S, A, T, H/A). F.scaled_dot_product_attention is this, fused."""
    scores = (q / q.shape[-1] ** 0.5) @ k.mT  # (S, A, T, T)
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    return F.dropout(scores.softmax(-1), dropout) @ v


def attend_in_turn(
    q: Tensor, k: Tensor, v: Tensor, queries: Packing, keys: Packing, dropout: float
) -> Tensor:
    """A sequence at a time: one keeps a CPU busy, with no padding."""
    # On a CPU, the fused form has been shown to pay only in fp32.
    function = F.scaled_dot_product_attention if q.dtype == torch.float32 else attend
    outputs = []
    sequences = zip(q.split(queries.lengths), k.split(keys.lengths), v.split(keys.lengths))
    for i, parts in enumerate(sequences):
        q_i, k_i, v_i = (part.transpose(0, 1)[None] for part in parts)  # (1, A, T, H/A) each
        T = keys.lengths[i]
        mask = None if keys.unseen is None else ~keys.unseen[i, :T, :T]
        outputs.append(function(q_i, k_i, v_i, mask, dropout).squeeze(0).transpose(0, 1))
    return torch.cat(outputs)


def attend_at_once(
    q: Tensor, k: Tensor, v: Tensor, queries: Packing, keys: Packing, dropout: float
) -> Tensor:
    """All sequences in one call, for a GPU. Only this step sees padding."""
    q, k, v = (x.transpose(1, 2) for x in (queries.pad(q), keys.pad(k), keys.pad(v)))
    mask = keys.mask[:, None, None, :]  # (S, 1, 1, T) against scores of (S, A, T, T)
    if keys.unseen is not None:
        mask = mask & ~keys.unseen[:, None]
    output = F.scaled_dot_product_attention(q, k, v, mask, dropout)  # (S, A, T, H/A)
    return queries.unpad(output.transpose(1, 2))


class Layer(nn.Module):
    """Self-attention, then a feed-forward network; each is added to its input, then normalised."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        H, heads = config.hidden_size, config.num_attention_heads
        self.attention = Attention(H, heads, config.attention_probs_dropout_prob)
        self.attention_out = nn.Linear(H, H)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.attention_norm = nn.LayerNorm(H, config.layer_norm_eps)
        self.ffn_in = nn.Linear(H, config.intermediate_size)
        self.activation = ACTIVATIONS[config.hidden_act]
        self.ffn_out = nn.Linear(config.intermediate_size, H)
        self.ffn_dropout = self.dropout if config.model_type == "bert" else nn.Identity()
        self.ffn_norm = nn.LayerNorm(H, config.layer_norm_eps)

    def forward(self, x: Tensor, sequences: Packing, only: Rows | None) -> Tensor:
        (q, k, v), queries = self.attention.project(x), sequences
        if only:  # these rows still read all the others
            rows, queries = only
            x, q = x[rows], q[rows]
        attended = self.attention_out(self.attention(q, k, v, queries, sequences))
        x = self.attention_norm(x + self.dropout(attended))
        return self.ffn_norm(x + self.ffn_dropout(self.ffn_out(self.activation(self.ffn_in(x)))))


class Albert(nn.Module):
    def __init__(self, config: Config, pooler: bool = True) -> None:
        super().__init__()
        self.config = config
        E, H = config.embedding_size, config.hidden_size
        self.words = nn.Embedding(config.vocab_size, E)
        self.segments = nn.Embedding(config.type_vocab_size, E)
        self.positions = nn.Embedding(config.max_position_embeddings, E)
        self.embedding_norm = nn.LayerNorm(E, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        albert = config.model_type == "albert"
        self.projection = nn.Linear(E, H) if albert else nn.Identity()  # idea 1
        distinct = 1 if albert else config.num_hidden_layers  # idea 2
        self.layers = nn.ModuleList(Layer(config) for _ in range(distinct))
        self.pooler = nn.Linear(H, H) if pooler else None  # only the [CLS] head uses it
        self.recompute = False  # keep only each layer's input, and redo the rest when going back

    def encode(
        self,
        ids: Tensor,
        segments: Tensor,
        positions: Tensor,
        sequences: Packing,
        only: Rows | None = None,
    ) -> Tensor:
        """Packed tokens, (N,) each, to their states (N, H), or to those of `only` some rows."""
        x = self.words(ids) + self.segments(segments) + self.positions(positions)  # (N, E)
        x = self.projection(self.dropout(self.embedding_norm(x)))  # (N, H)
        x = x.float()  # in mixed precision only the matrix products run in 16 bits, not the sums
        depths = range(self.config.num_hidden_layers)
        for depth in depths:
            layer = self.layers[depth % len(self.layers)]
            # No layer reads the last one's output, so it computes just the rows that are wanted.
            inputs = x, sequences, only if depth == depths[-1] else None
            if self.recompute and self.training:
                x = checkpoint(layer, *inputs, use_reentrant=False)
            else:
                x = layer(*inputs)
        return x

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """The usual padded interface: (B, T) each to states (B, T, H), zero at the padding."""
        real = attention_mask.bool()
        sequences = Packing(real.sum(1).tolist(), real.device)
        x = self.encode(input_ids[real], token_type_ids[real], real.nonzero()[:, 1], sequences)
        states = x.new_zeros(*real.shape, x.shape[1])
        states[real] = x
        return states

    @classmethod
    def from_pretrained(cls, name_or_folder: str | Path, dropout: float | None = None) -> "Albert":
        """Load from the hub or a folder, in eval mode. `dropout` overrides all three rates."""
        config = Config.from_pretrained(name_or_folder)
        if dropout is not None:
            config = replace(
                config,
                hidden_dropout_prob=dropout,
                attention_probs_dropout_prob=dropout,
                classifier_dropout_prob=dropout,
            )
        found = hub.read_encoder(name_or_folder, config.model_type)
        model = cls(config, pooler=any(name.startswith("pooler.") for name in found))
        for name, ours in model.published_weights().items():
            if name not in found:
                raise InputError(f"{name_or_folder}: the tensor {name} is missing")
            if found[name].shape != ours.shape:
                shapes = f"{list(found[name].shape)}, not {list(ours.shape)}"
                raise InputError(f"{name_or_folder}: the tensor {name} has shape {shapes}")
            ours.copy_(found.pop(name))
        if found:
            raise InputError(f"{name_or_folder}: unknown encoder tensor {min(found)}")
        return model.eval()

    def published_weights(self) -> dict[str, Tensor]:
        """Our tensors (not copies), under the names that published files give them."""
        column = ["albert", "bert"].index(self.config.model_type)
        names = {ours: theirs[column] for ours, theirs in NAMES.items()}
        for i in range(len(self.layers)):
            layer = [f"encoder.albert_layer_groups.{i}.albert_layers.0", f"encoder.layer.{i}"]
            for ours, theirs in LAYER_NAMES.items():
                names[f"layers.{i}.{ours}"] = f"{layer[column]}.{theirs[column]}"
        weights = {}
        for name, tensor in self.state_dict().items():
            module, kind = name.rsplit(".", 1)
            weights[f"{names[module]}.{kind}"] = tensor
        return weights


# Our name: (ALBERT's, BERT's)
NAMES = {
    "words": ("embeddings.word_embeddings",) * 2,
    "segments": ("embeddings.token_type_embeddings",) * 2,
    "positions": ("embeddings.position_embeddings",) * 2,
    "embedding_norm": ("embeddings.LayerNorm",) * 2,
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
