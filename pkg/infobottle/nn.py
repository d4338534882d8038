"""The Information Bottleneck inside torch models, with gradients and on any device.

``Bottleneck`` is the Gaussian layer of the variational Information Bottleneck (Alemi, Fischer,
Dillon and Murphy, 2017). ``kl_matrix`` is ``infobottle.kl_matrix`` in plain torch.
"""

from typing import Any

from infobottle.common.checks import whole_number
from infobottle.common.extras import needing
from infobottle.divergence.kl_matrix import kl_matrix as native_kl_matrix

with needing("pricing"):
    import torch
    from torch import Tensor

__all__ = ["Bottleneck", "kl_matrix"]

#: Added to each standard deviation, so that the rate and its gradient stay finite.
_LEAST_STD = 1e-6


class Bottleneck(torch.nn.Module):
    """A layer that passes on a noisy code z, and says how much information that costs.

    Given h, z is normal, with a mean and a standard deviation for each unit that are learnt from h.
    The rate is the KL divergence of that distribution from the standard normal, and its mean over
    rows is an upper bound on I(X;Z). Minimise ``rate.mean() + beta * loss``, where the loss is a
    mean negative log-likelihood in nats; β then means what it does in `infobottle.solve`.

    Parameters
    ----------
    d_in, d_z : int
        The units that come in, and those of the code.
    device : torch.device, optional
        Where the weights lie, as for ``torch.nn.Linear``.
    dtype : torch.dtype, optional
        The type of the weights.

    Examples
    --------
    >>> z, rate = Bottleneck(8, 2)(torch.ones(100, 8))
    >>> z.shape, rate.shape
    (torch.Size([100, 2]), torch.Size([100]))
    """

    def __init__(self, d_in: int, d_z: int, *, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.d_in, self.d_z = whole_number("d_in", d_in), whole_number("d_z", d_z)
        self.linear = torch.nn.Linear(self.d_in, 2 * self.d_z, device=device, dtype=dtype)

    def encode(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """The normal distribution of z given h.

        Parameters
        ----------
        h : tensor, (..., d_in)
            The activations of the layer before.

        Returns
        -------
        mean : tensor, (..., d_z)
            Each unit's mean.
        std : tensor, (..., d_z)
            Each unit's standard deviation.
        """
        if h.shape[-1:] != (self.d_in,):
            raise ValueError(f"h has shape {tuple(h.shape)}; its last axis must be {self.d_in}.")
        mean, raw_std = self.linear(h).chunk(2, dim=-1)
        return mean, torch.nn.functional.softplus(raw_std) + _LEAST_STD

    def forward(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """Draw the code of each row, and say what it costs.

        Parameters
        ----------
        h : tensor, (..., d_in)
            The activations of the layer before.

        Returns
        -------
        z : tensor, (..., d_z)
            A sample, or the mean in eval mode.
        rate : tensor, (...)
            Each row's rate, in nats.
        """
        mean, std = self.encode(h)
        z = mean + std * torch.randn_like(std) if self.training else mean
        mean, std = _at_least_float32(mean), _at_least_float32(std)
        rate = 0.5 * (mean.square() + std.square() - 1) - std.log()
        return z, rate.sum(-1)


def kl_matrix(p: Tensor, q: Tensor) -> Tensor:
    """KL(p[i] ‖ q[j]) for every row of ``p`` and of ``q``, in nats, with gradients.

    Zeros give no NaN. An infinite divergence passes no gradient back, and a zero in ``p`` gets
    none: its one-sided slope is −∞, but through a softmax or a mask it contributes exactly 0.

    Parameters
    ----------
    p, q : tensors, (..., n, k) and (..., m, k)
        Rows of probabilities or counts; each is scaled to sum to one. Leading axes broadcast.

    Returns
    -------
    tensor, (..., n, m)
        Infinite where ``p[i]`` has mass and ``q[j]`` has none. It is float64 if either input is,
        and otherwise float32.

    Examples
    --------
    >>> q = torch.tensor([[0.9, 0.1, 0.0]], requires_grad=True)
    >>> kl_matrix(torch.tensor([[0.5, 0.5, 0.0]]), q).sum().backward()
    >>> q.grad
    tensor([[ 0.4444, -4.0000,  1.0000]])
    """
    p, q = torch.as_tensor(p), torch.as_tensor(q)
    dtype = torch.promote_types(p.dtype, q.dtype)
    p, q = _at_least_float32(p.to(dtype)), _at_least_float32(q.to(dtype))
    # A check of the entries would split a compiled graph in two.
    is_compiling = torch.compiler.is_compiling()
    if not (is_compiling or _are_comparable_distributions(p, q)):
        native_kl_matrix(p.cpu(), q.cpu())  # raises the error that names the cause

    p = torch.where(p > 0, p, 0)
    p = p / p.sum(-1, keepdim=True)
    log_q = _log_or_zero(q) - q.sum(-1, keepdim=True).log()
    # The difference below cancels too many digits for a product in half precision.
    with torch.autocast(p.device.type, enabled=False):
        divergence = (p * _log_or_zero(p)).sum(-1, keepdim=True) - p @ log_q.mT
        # Rounding can leave a value just below zero. This lifts it, and keeps its gradient.
        divergence = divergence - divergence.detach().clamp(max=0)
        if is_compiling or (q == 0).any():
            unmatched = (p > 0).to(p.dtype) @ (q == 0).to(p.dtype).mT
            divergence = divergence.masked_fill(unmatched > 0, torch.inf)
    return divergence


def _at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _log_or_zero(values: Tensor) -> Tensor:
    """The logarithm, but 0 at 0. Replacing −∞ afterwards would leave NaN in the gradient."""
    return torch.where(values > 0, values, 1).log()


def _are_comparable_distributions(p: Tensor, q: Tensor) -> bool:
    if min(p.ndim, q.ndim) < 2 or p.shape[-1] != q.shape[-1] or p.is_complex():
        return False
    leading = zip(reversed(p.shape[:-2]), reversed(q.shape[:-2]), strict=False)
    if any(left != right and 1 not in (left, right) for left, right in leading):
        return False
    for rows in p.detach(), q.detach():
        totals = rows.sum(-1)
        if not ((rows >= 0).all() & (totals > 0).all() & totals.isfinite().all()):
            return False
    return True
