"""The hooks behind ``record_layers``. They follow a model's calls, and keep its layers in step.

A pass is one batch going through the model. Every layer that is kept has exactly one row for each
sample of each pass. Any other layer is skipped as a whole, and the reason is noted.
"""

import inspect
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.module_tracker import ModuleTracker

from infobottle.information import pooling
from infobottle.information.pooling import Output, UnusableOutputError

INPUT = "input"


class _Call(NamedTuple):
    """A module that is running, and the layout of its tokens."""

    module: nn.Module
    batch_first: bool
    mask: Tensor | None


class _Rows(NamedTuple):
    """A layer's (batch, units) in one pass. Zeros can lengthen it if its padding is zeros."""

    values: Tensor
    is_zero_padded: bool


@dataclass
class _Pass:
    """It begins with a call of ``leader``, which is the model unless its parts are called."""

    leader: nn.Module
    input: Output | None
    mask: Tensor | None
    n_rows: int | None = None
    calls: Counter[str] = field(default_factory=Counter)
    #: What the outermost call has put out so far. If that call raises, this is dropped.
    pending: dict[str, _Rows | UnusableOutputError] = field(default_factory=dict)
    #: The unit axis that was last declared, as (number of axes, axis, units); and the input's.
    units: tuple[int, int, int] | None = None
    input_unit_axis: int | None = None


@dataclass
class Recorder:
    """Fills ``batches`` and ``skipped`` by layer name. The options are ``record_layers``'s."""

    model: nn.Module
    batches: dict[str, list[Tensor]]
    skipped: dict[str, str]
    reduce: pooling.Reduce
    mask: Any
    batch_first: bool
    include_input: bool
    device: Any

    def __post_init__(self) -> None:
        self.n_rows = 0
        #: Skipped layers that nobody would miss, such as position embeddings.
        self.unremarkable: set[str] = set()
        self._rows_kept: Counter[str] = Counter()
        self._running: list[_Call] = []
        self._pass: _Pass | None = None
        self._autograd = ModuleTracker()

    @contextmanager
    def attached(self, chosen: Mapping[str, nn.Module]) -> Iterator[None]:
        """Record the chosen modules. All others are followed too, for their masks and layouts."""
        names = {module: name or "output" for name, module in chosen.items()}
        with ExitStack() as stack:
            # A compiled graph calls no hooks. Nothing is compiled unless this slow import is done.
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            for module in self.model.modules():
                if isinstance(module, torch.jit.ScriptModule):
                    continue
                before = partial(self._before, _parameter_names(module))
                after = partial(self._after, names.get(module))
                stack.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                stack.enter_context(module.register_forward_hook(after))
                stack.enter_context(module.register_forward_hook(self._leave, always_call=True))
            stack.callback(self._end_pass)
            yield

    def _before(self, parameters: list[str], module: nn.Module, args: Any, kwargs: Any) -> None:
        if self._autograd.is_bw:  # A checkpointed module runs again in the backward pass.
            return
        arguments = dict(zip(parameters, args, strict=False)) | kwargs
        if args and isinstance(args[0], Mapping):
            arguments = {**args[0], **arguments}
        caller = self._running[-1] if self._running else None
        batch_first = pooling.declared_batch_first(module)
        if batch_first is None:
            batch_first = caller.batch_first if caller else self.batch_first
        if not caller and (not self._pass or module in (self.model, self._pass.leader)):
            self._end_pass()
            self._pass = self._begin_pass(module, batch_first, args, kwargs, arguments)
        assert self._pass
        mask = caller.mask if caller else self._pass.mask
        if self.mask is None:
            mask = pooling.find_mask(arguments, inherited=mask)
        self._running.append(_Call(module, batch_first, mask))

    def _begin_pass(
        self, module: nn.Module, batch_first: bool, args: Any, kwargs: Any, arguments: Any
    ) -> _Pass:
        source, mask = None, None
        if (tensor := pooling.first_tensor((args, kwargs))) is not None:
            with torch.no_grad():
                source = pooling.dense_output(tensor, batch_first, mask=None)
        if self.mask is None:
            mask = pooling.find_mask(arguments, inherited=None)
        elif self.mask is not False:
            mask = self._given_mask(source, args, kwargs, arguments)
        begun = _Pass(module, source, mask)
        if source and self.include_input and module is self.model:
            # A copy, or the model could overwrite it before its layout is known.
            begun.input = source._replace(values=source.values.detach().clone())
            begun.calls[INPUT] = 1
        return begun

    def _given_mask(self, source: Output | None, args: Any, kwargs: Any, arguments: Any) -> Tensor:
        """This pass's mask, from the ``mask`` option."""
        name, n_rows = "", len(source.values) if source else None
        if isinstance(self.mask, str):
            name, value = self.mask, arguments.get(self.mask)
            if value is None:
                raise ValueError(f"mask is {name!r}, but the model was given no such argument.")
        elif callable(self.mask):
            value = self.mask(*args, **kwargs)
        else:
            value = self.mask[self.n_rows :][:n_rows]
        value = torch.as_tensor(value)
        if value.ndim != 2 or n_rows not in (None, len(value)):
            raise ValueError(
                f"mask has shape {tuple(value.shape)} for the batch of {n_rows} rows from row "
                f"{self.n_rows}; it must be (rows, tokens), and a tensor must cover every batch."
            )
        return pooling.as_mask(name, value)

    def _after(self, name: str | None, module: nn.Module, args: Any, result: Any) -> None:
        if self._autograd.is_bw or not (current := self._pass):
            return
        call, tensor = self._running[-1], pooling.first_tensor(result)
        self._note_units(current, module, args, tensor)
        is_outermost, output = len(self._running) == 1, None
        with torch.no_grad():
            if tensor is not None and (name or is_outermost):
                output = pooling.dense_output(tensor, call.batch_first, call.mask)
            if name and output:
                current.calls[name] += 1
                name = name if current.calls[name] == 1 else f"{name}#{current.calls[name]}"
                unit_axis = _unit_axis(output.values, current.units)
                current.pending[name] = self._rows(output, unit_axis, call.mask)
            if is_outermost:
                self._commit(current, output)

    def _leave(self, module: nn.Module, *_: Any) -> None:
        """Runs after every call, even one that raised."""
        if self._autograd.is_bw or not self._running or self._running[-1].module is not module:
            return
        self._running.pop()
        if not self._running and self._pass:
            self._pass.pending.clear()
            if module is self.model:
                self._end_pass()

    @staticmethod
    def _note_units(current: _Pass, module: nn.Module, args: Any, tensor: Any) -> None:
        """A convolution or a linear layer shows where the units are, for the layers around it."""
        if not isinstance(tensor, Tensor) or tensor.is_nested or tensor.ndim < 3:
            return
        if (axis := pooling.declared_unit_axis(module, tensor)) is None:
            return
        if current.units is None and current.input and args:
            reads_input = getattr(args[0], "shape", None) == current.input.values.shape
            current.input_unit_axis = axis if reads_input else None
        current.units = tensor.ndim, axis, tensor.shape[axis]

    def _rows(
        self, output: Output, unit_axis: int, mask: Tensor | None
    ) -> _Rows | UnusableOutputError:
        """A copy of the output, pooled or flattened, or else the reason why there is none."""
        values, is_zero_padded = output.values.detach(), output.mask is not None
        mask = mask if output.mask is None else output.mask
        if isinstance(self.reduce, str) and values.ndim > 2:
            try:
                values, is_zero_padded = pooling.pool(values, self.reduce, unit_axis, mask), False
            except UnusableOutputError as error:
                return error.with_traceback(None)
        else:
            wants_zeros = self.mask is not None or self.reduce is not None
            zeroed = pooling.zero_padding(values, unit_axis, mask) if wants_zeros else None
            if zeroed is not None:
                # Flattened, more tokens only lengthen a row if the units are on the last axis.
                values, is_zero_padded = zeroed, unit_axis == -1
            if callable(self.reduce) and values.ndim > 2:
                values, is_zero_padded = self.reduce(values), False
                if not isinstance(values, Tensor) or values.ndim == 0:
                    raise ValueError("reduce must return a tensor with a row for each sample.")
        # A copy, or the next layer could overwrite it in place.
        values = values.to(device=self.device, copy=True)
        return _Rows(values if values.ndim == 2 else values[..., None].flatten(1), is_zero_padded)

    def _commit(self, current: _Pass, result: Output | None) -> None:
        """Keep what an outermost call put out, now that it has succeeded."""
        found = current.pending
        if current.n_rows is None:
            current.n_rows = _count_samples(current, result)
            self.n_rows += current.n_rows
            if current.input and self.include_input and current.leader is self.model:
                axis = current.input_unit_axis or _unit_axis(current.input.values, None)
                found = {INPUT: self._rows(current.input, axis, current.mask), **found}
        for name, rows in found.items():
            if name in self.skipped:
                continue
            if isinstance(rows, UnusableOutputError):
                self._skip(name, str(rows))
            elif (length := len(rows.values)) != current.n_rows:
                self._skip(name, f"put out {length:,} rows for a batch of {current.n_rows:,}")
                if length == 1:
                    self.unremarkable.add(name)
            else:
                self._keep(name, rows)

    def _keep(self, name: str, rows: _Rows) -> None:
        kept, values = self.batches.setdefault(name, []), rows.values
        longer_by = values.shape[1] - kept[-1].shape[1] if kept else 0
        if longer_by and rows.is_zero_padded:
            values = nn.functional.pad(values, (0, max(-longer_by, 0)))
            if longer_by > 0:
                kept[:] = [nn.functional.pad(batch, (0, longer_by)) for batch in kept]
        elif longer_by and name == INPUT and self.reduce is not None:
            self._skip(name, "differs in length from batch to batch, and has no units to pool")
            self.unremarkable.add(name)
            return
        kept.append(values)
        self._rows_kept[name] += len(values)

    def _skip(self, name: str, reason: str) -> None:
        self.batches.pop(name, None)
        self.skipped[name] = reason

    def _end_pass(self) -> None:
        self._pass = None
        for name in list(self.batches):
            if self._rows_kept[name] != self.n_rows:
                self._skip(name, "ran for some batches and not for others")


def _parameter_names(module: nn.Module) -> list[str]:
    with suppress(ValueError):  # A built-in function has no signature.
        return list(inspect.signature(module.forward).parameters)
    return []


def _unit_axis(values: Tensor, last_declared: tuple[int, int, int] | None) -> int:
    """The axis last declared, if the shape agrees. Else tokens have units last, images second."""
    if last_declared:
        ndim, axis, units = last_declared
        if values.ndim == ndim and values.shape[axis] == units:
            return axis
    return -1 if values.ndim <= 3 else 1


def _count_samples(current: _Pass, result: Output | None) -> int:
    """The size of the batch: the input's length, unless the layers share the result's instead.

    They do where the input is not one row a sample, as for a bag of words or a list of images.
    """
    lengths = [len(rows.values) for rows in current.pending.values() if isinstance(rows, _Rows)]
    candidates = [len(end.values) for end in (current.input, result) if end] or lengths[-1:]
    return next((n for n in candidates if n in lengths), candidates[0] if candidates else 0)
