"""Turns the output of a torch module into one row of units for each sample.

That takes knowing the output's layout: which axis is the batch, which holds the units, and which
tokens are padding. A mask here has shape (batch, tokens), and is True at the real tokens.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import batchnorm, conv
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

Reduce = str | Callable[[Tensor], Tensor] | None

_CHANNELS_FIRST = (conv._ConvNd, batchnorm._NormBase, nn.GroupNorm)
_CHANNELS_LAST = (nn.Linear, nn.Embedding, nn.RNNBase, nn.MultiheadAttention)
#: The arguments through which transformers and torch.nn mark the padding of a module's own tokens.
_MASK_ARGUMENTS = ("attention_mask", "src_key_padding_mask", "tgt_key_padding_mask")
#: These go to a decoder or an image encoder, whose tokens are not those of its caller's mask.
_OTHER_TOKENS = ("encoder_hidden_states", "memory", "pixel_values")


class UnusableOutputError(ValueError):
    """An output cannot be made into rows. The message completes a sentence about the layer."""


class Output(NamedTuple):
    """A dense tensor with the batch first. One that came without padding has a mask of its own."""

    values: Tensor
    mask: Tensor | None = None


def first_tensor(value: Any) -> Tensor | PackedSequence | None:
    """The first tensor in nested tuples, lists and mappings, but for scalars such as a loss."""
    if isinstance(value, PackedSequence) or (isinstance(value, Tensor) and value.ndim > 0):
        return value
    if isinstance(value, Mapping):
        value = list(value.values())
    found = map(first_tensor, value) if isinstance(value, tuple | list) else ()
    return next((tensor for tensor in found if tensor is not None), None)


def declared_batch_first(module: nn.Module) -> bool | None:
    """The ``batch_first`` of torch's recurrent and attention modules, and None for others."""
    if isinstance(module, nn.TransformerEncoder | nn.TransformerDecoder):
        module = module.layers[0]
    if isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
        module = module.self_attn
    if isinstance(module, nn.RNNBase | nn.MultiheadAttention | nn.Transformer):
        return module.batch_first
    return None


def declared_unit_axis(module: nn.Module, output: Tensor) -> int | None:
    """The axis on which a module's output has its units, if the module's type settles that."""
    if isinstance(module, nn.LayerNorm):
        # Image models have subclasses that normalise the second axis.
        return -1 if module.normalized_shape == output.shape[-1:] else None
    if isinstance(module, _CHANNELS_FIRST):
        return 1
    return -1 if isinstance(module, _CHANNELS_LAST) else None


def as_mask(name: str, value: Tensor) -> Tensor:
    """A mask from an argument of this name. Torch's padding masks mark the padding."""
    return value == 0 if name.endswith("padding_mask") else value != 0


def find_mask(arguments: Mapping[str, Any], inherited: Tensor | None) -> Tensor | None:
    """The mask among a module's arguments, or else that of the module that called it."""
    has_other_tokens = any(isinstance(arguments.get(name), Tensor) for name in _OTHER_TOKENS)
    given = [name for name in _MASK_ARGUMENTS if isinstance(arguments.get(name), Tensor)]
    for name in given:
        if arguments[name].ndim == 2:
            return as_mask(name, arguments[name])
    return None if has_other_tokens and not given else inherited


def _holds_token_ids(values: Tensor) -> bool:
    """A matrix of floats is (batch, units) in any model, but one of integers holds tokens."""
    return values.ndim == 2 and not values.is_floating_point()


def dense_output(tensor: Tensor | PackedSequence, batch_first: bool, mask: Tensor | None) -> Output:
    """The tensor with the batch first. Packed and nested ones are padded to the mask's length."""
    if isinstance(tensor, PackedSequence):
        values, lengths = pad_packed_sequence(tensor, batch_first=True)
    elif tensor.is_nested:
        samples = list(tensor.unbind())
        values = nn.utils.rnn.pad_sequence(samples, batch_first=True)
        lengths = torch.tensor([len(sample) for sample in samples])
    else:
        has_tokens = tensor.ndim > 2 or _holds_token_ids(tensor)
        return Output(tensor.transpose(0, 1) if has_tokens and not batch_first else tensor)
    if mask is not None and (missing := mask.shape[1] - values.shape[1]) > 0:
        padding = values.new_zeros(len(values), missing, *values.shape[2:])
        values = torch.cat([values, padding], dim=1)
    return Output(values, torch.arange(values.shape[1]) < lengths[:, None])


def _fitted(mask: Tensor, values: Tensor) -> Tensor | None:
    """The mask for values of shape (batch, tokens, ...), or None if it is for other tokens."""
    n_tokens = values.shape[1]
    if len(mask) != len(values) or mask.shape[1] < n_tokens or mask[:, n_tokens:].any():
        return None
    return mask[:, :n_tokens].to(values.device)


def zero_padding(values: Tensor, unit_axis: int, mask: Tensor | None) -> Tensor | None:
    """The values with zeros for the padding, or None if there is no mask for their tokens."""
    if mask is None or not (values.ndim == 3 or _holds_token_ids(values)):
        return None
    tokens = values.movedim(unit_axis, -1)
    if (real := _fitted(mask, tokens)) is None:
        return None
    return values.masked_fill(~real.unsqueeze(unit_axis) if values.ndim == 3 else ~real, 0)


def pool(values: Tensor, how: str, unit_axis: int, mask: Tensor | None) -> Tensor:
    """The "mean", "first" or "last" of the real tokens or pixels, of shape (batch, units)."""
    tokens = values.movedim(unit_axis, -1).flatten(1, -2)
    if mask is None or values.ndim > 3 or len(mask) != len(values) or mask.all():
        real = torch.ones(tokens.shape[:2], dtype=torch.bool, device=tokens.device)
    elif (fitted := _fitted(mask, tokens)) is not None:
        real, tokens = fitted, tokens.masked_fill(~fitted[..., None], 0)
    else:
        raise UnusableOutputError(
            f"has shape {tuple(values.shape)}, which the mask of shape {tuple(mask.shape)} does "
            "not fit; give another mask, or mask=False"
        )
    if how == "mean":
        # Half precision would overflow in a long sum.
        total = tokens.sum(1, dtype=torch.promote_types(tokens.dtype, torch.float32))
        return total / real.sum(1, keepdim=True).clamp(min=1)
    # argmax finds the first of equal values, and the running count first peaks at the last token.
    position = real.byte().argmax(1) if how == "first" else real.cumsum(1).argmax(1)
    return tokens[torch.arange(len(tokens), device=tokens.device), position]
