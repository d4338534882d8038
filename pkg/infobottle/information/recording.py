"""Record the activations of any torch module, for ``layerwise_information``."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from infobottle.common.arrays import is_torch
from infobottle.common.extras import require
from infobottle.common.public import public

if TYPE_CHECKING:
    import torch

_INPUT = "input"


def _first_tensor(value: Any) -> "torch.Tensor | None":
    """The tensor itself, or the first one in nested tuples, lists and mappings."""
    if is_torch(value):
        return value
    if isinstance(value, Mapping):
        value = list(value.values())
    found = map(_first_tensor, value) if isinstance(value, tuple | list) else ()
    return next((tensor for tensor in found if tensor is not None), None)


@public("infobottle")
class RecordedLayers(Mapping[str, "torch.Tensor"]):
    """Activations by layer name, each (rows, units), in the order in which the layers ran.

    The batches of successive forward passes are stacked. A module that runs several times in one
    pass has an entry for each: ``relu``, ``relu#2`` and so on.
    """

    def __init__(self, device: "torch.device | str | None" = None) -> None:
        self._device = device
        self._batches: dict[str, list[torch.Tensor]] = {}
        self._calls: dict[str, int] | None = None

    def __getitem__(self, name: str) -> "torch.Tensor":
        batches = self._batches[name]
        if len(batches) > 1:
            if len(widths := {batch.shape[1] for batch in batches}) > 1:
                raise ValueError(
                    f"Layer {name!r} has {min(widths)} units in one batch and {max(widths)} in "
                    "another; pad every batch to one shape."
                )
            batches[:] = [require("torch", "pricing").cat(batches)]
        return batches[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._batches)

    def __len__(self) -> int:
        return len(self._batches)

    def __repr__(self) -> str:
        return f"RecordedLayers({', '.join(self)})"

    def _keep(self, name: str, value: Any) -> None:
        if (tensor := _first_tensor(value)) is None or tensor.ndim == 0:
            return
        if self._calls is not None:
            self._calls[name] = count = self._calls.get(name, 0) + 1
            name = name if count == 1 else f"{name}#{count}"
        # A copy, or the next layer could overwrite it in place.
        rows = tensor.detach().to(device=self._device, copy=True)
        if rows.ndim != 2:
            rows = rows.unsqueeze(-1).flatten(1)
        self._batches.setdefault(name, []).append(rows)

    def _begin_pass(self, keep_input: bool, _: Any, args: Any, kwargs: Any) -> None:
        self._calls = {}
        if keep_input:
            self._keep(_INPUT, (args, kwargs))

    def _after_layer(self, name: str, _: Any, args: Any, output: Any) -> None:
        self._keep(name, output)

    def _end_pass(self, *_: Any) -> None:
        self._calls = None


def _is_layer(module: "torch.nn.Module") -> bool:
    """Whether it has no submodules that run. Attention only borrows its submodule's weights."""
    attention = require("torch", "pricing").nn.MultiheadAttention
    children = [name for name, _ in module.named_children() if name != "parametrizations"]
    return not children or isinstance(module, attention)


@contextmanager
def record_layers(
    model: "torch.nn.Module",
    names: Iterable[str] | None = None,
    *,
    include_input: bool = True,
    device: "torch.device | str | None" = None,
) -> Iterator[RecordedLayers]:
    """Record what the layers of ``model`` put out while the block runs.

    The first axis of each output must be the batch; the others are flattened. Of an output that
    is a tuple or mapping, the first tensor is kept. Call ``model.eval()`` first, unless dropout
    is meant to count. The hooks are removed when the block ends.

    Parameters
    ----------
    model : torch.nn.Module
        The model, which the block must run.
    names : iterable of str, optional
        Submodules, as in ``model.named_modules()``. The default is all the innermost ones.
    include_input : bool
        Record the model's first tensor argument too, as ``"input"``.
    device : torch.device or str, optional
        Where to keep the copies. The default is where they were computed.

    Yields
    ------
    RecordedLayers
        A mapping from names to tensors of shape (rows, units).

    Examples
    --------
    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU())
    >>> with record_layers(model) as layers:
    ...     _ = model(torch.ones(100, 4))
    >>> {name: tuple(layer.shape) for name, layer in layers.items()}
    {'input': (100, 4), '0': (100, 8), '1': (100, 8)}
    """
    if not isinstance(model, require("torch", "pricing").nn.Module):
        raise ValueError(f"model is a {type(model).__name__}; it must be a torch.nn.Module.")
    modules = dict(model.named_modules())
    if names is None:
        names = [
            name
            for name, module in modules.items()
            if _is_layer(module) and "parametrizations" not in name.split(".")
        ]
    layers = RecordedLayers(device)
    with ExitStack() as hooks:
        begin = partial(layers._begin_pass, include_input)
        hooks.enter_context(model.register_forward_pre_hook(begin, with_kwargs=True))
        for name in dict.fromkeys([names] if isinstance(names, str) else names):
            if name not in modules:
                known = ", ".join(repr(name) for name in list(modules)[1:13])
                raise ValueError(f"names has {name!r}, which is no submodule; some are {known}.")
            after = partial(layers._after_layer, name or "output")
            hooks.enter_context(modules[name].register_forward_hook(after))
        hooks.enter_context(model.register_forward_hook(layers._end_pass, always_call=True))
        yield layers
