"""Record the activations of any torch module, for ``layerwise_information`` and the plane.

``layer_names`` chooses the modules, ``recorder`` hooks them, and ``pooling`` makes rows of their
outputs. Those three import torch, so they load only when a model is recorded.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from infobottle.common.extras import require
from infobottle.common.public import public
from infobottle.common.text import listed

if TYPE_CHECKING:
    import torch

_POOLINGS = ("mean", "first", "last")


@public("infobottle")
class RecordedLayers(Mapping[str, "torch.Tensor"]):
    """Activations by layer name, each (rows, units), in the order in which the layers ran.

    The batches of successive forward passes are stacked. A module that runs several times in one
    pass has an entry for each: ``relu``, ``relu#2`` and so on.

    Attributes
    ----------
    skipped : mapping of str to str
        The layers that were left out for want of exactly one row a sample, each with the reason.
    """

    skipped: Mapping[str, str] = MappingProxyType({})

    def __init__(self) -> None:
        self._batches: dict[str, list[torch.Tensor]] = {}

    def __getitem__(self, name: str) -> "torch.Tensor":
        if name in self.skipped:
            raise KeyError(f"Layer {name!r} was skipped: it {self.skipped[name]}.")
        batches = self._batches[name]
        if len(batches) > 1:
            if len(widths := {batch.shape[1] for batch in batches}) > 1:
                raise ValueError(
                    f"Layer {name!r} has {min(widths)} units in one batch and {max(widths)} in "
                    "another. Pool it with reduce='mean', give a mask, or pad every batch to one "
                    "shape."
                )
            batches[:] = [require("torch", "pricing").cat(batches)]
        return batches[0]

    def __contains__(self, name: object) -> bool:
        return name in self._batches

    def __iter__(self) -> Iterator[str]:
        return iter(self._batches)

    def __len__(self) -> int:
        return len(self._batches)

    def __repr__(self) -> str:
        skipped = f"; skipped {', '.join(self.skipped)}" if self.skipped else ""
        return f"RecordedLayers({', '.join(self)}{skipped})"


@contextmanager
def record_layers(
    model: "torch.nn.Module",
    names: Iterable[str] | None = None,
    *,
    reduce: "str | Callable[[torch.Tensor], torch.Tensor] | None" = None,
    mask: Any = None,
    batch_first: bool = True,
    include_input: bool = True,
    device: "torch.device | str | None" = None,
) -> Iterator[RecordedLayers]:
    """Record what the layers of ``model`` put out while the block runs, one row a sample.

    Of an output that is a tuple or mapping, the first tensor is kept. Call ``model.eval()`` first,
    unless dropout is meant to count. Compiled code runs uncompiled within the block. The hooks are
    removed when the block ends.

    Parameters
    ----------
    model : torch.nn.Module
        The model, which the block must run.
    names : str or iterable of str, optional
        Submodules, as in ``model.named_modules()``, or glob patterns such as
        ``"encoder.layer.*"``. A pattern takes no module inside another that it takes. The default
        is all the innermost ones.
    reduce : {"mean", "first", "last"} or callable, optional
        Pools each output of more than two axes over its tokens or pixels, without the padding,
        before it is stored. A function gets the output, batch first and with zeros for padding,
        and returns a row for each sample. The default flattens the output.
    mask : tensor, str, callable or False, optional
        Marks the real tokens, with shape (rows, tokens). It is a tensor for all the batches in
        order, the name of the model's argument that holds it, or a function of the model's
        arguments. By default ``reduce`` follows the ``attention_mask`` or
        ``src_key_padding_mask`` that the model is given; False ignores those. Without ``reduce``,
        a mask stores zeros for the padding, and lets batches differ in length.
    batch_first : bool
        False if the model takes (tokens, batch, ...). Torch's recurrent and attention modules
        follow their own setting.
    include_input : bool
        Record the model's first tensor argument too, as ``"input"``.
    device : torch.device or str, optional
        Where to keep the copies. The default is where they were computed.

    Yields
    ------
    RecordedLayers
        A mapping from names to tensors of shape (rows, units).

    Warns
    -----
    UserWarning
        If a layer is skipped for want of one row a sample. That is a ValueError for a layer that
        ``names`` spells out. One row for the whole batch, as of a position embedding, is no cause.

    Examples
    --------
    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU())
    >>> with record_layers(model, reduce="mean") as layers:
    ...     _ = model(torch.ones(100, 12, 4))
    >>> {name: tuple(layer.shape) for name, layer in layers.items()}
    {'input': (100, 4), '0': (100, 8), '1': (100, 8)}
    """
    torch = require("torch", "pricing")
    from infobottle.information import layer_names
    from infobottle.information.recorder import Recorder

    if not isinstance(model, torch.nn.Module):
        raise ValueError(f"model is a {type(model).__name__}; it must be a torch.nn.Module.")
    if isinstance(model, torch.jit.ScriptModule):
        raise ValueError("model is TorchScript, which calls no hooks; record the original module.")
    if not (reduce is None or callable(reduce) or reduce in _POOLINGS):
        raise ValueError(f"reduce is {reduce!r}; it must be {listed(_POOLINGS)} or a function.")
    if mask is True:
        raise ValueError("mask is True; it must be a tensor, an argument's name or a function.")
    modules = layer_names.submodules(model)
    asked = [names] if isinstance(names, str) else [] if names is None else list(names)
    chosen = layer_names.innermost(modules) if names is None else layer_names.select(model, asked)

    layers = RecordedLayers()
    layers.skipped = skipped = {
        name: "is TorchScript, which calls no hooks"
        for name, module in chosen.items()
        if isinstance(module, torch.jit.ScriptModule)
    }
    recorder = Recorder(
        model=modules[""],
        batches=layers._batches,
        skipped=skipped,
        reduce=reduce,
        mask=mask,
        batch_first=batch_first,
        include_input=include_input,
        device=device,
    )
    with recorder.attached(chosen):
        yield layers

    for name in asked:
        if name in skipped:
            raise ValueError(f"Layer {name!r} cannot be recorded: it {skipped[name]}.")
    if len(getattr(mask, "shape", ())) == 2 and len(mask) != recorder.n_rows:
        raise ValueError(f"mask has {len(mask):,} rows, but the model ran {recorder.n_rows:,}.")
    if names is not None:
        absent = [name for name in chosen if name and name not in layers and name not in skipped]
        skipped |= dict.fromkeys(absent, "never ran, or put out no tensor")
    if missed := [name for name in skipped if name not in recorder.unremarkable]:
        warnings.warn(
            f"record_layers skipped {listed(missed, most=4)}. The first {skipped[missed[0]]}. "
            "The result's .skipped has every reason.",
            stacklevel=3,
        )
