"""An encoder with its information: the result of `solve`, `evaluate` and a point of a curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, like
from infobottle.common.devices import find_device
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.backend import Joint, Stats
from infobottle.solver.encoding import encode_rows
from infobottle.solver.host import conditionals, entropy_terms, host_rows, on_host, refuse_gpu

#: The fields of a result that come from the solver's stats, and their types.
_SCALARS: dict[str, type] = {"complexity": float, "relevance": float, "objective": float}
_SCALARS |= {"n_clusters": int, "n_iter": int, "converged": bool}


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """An encoder and its information, in nats. For a stack, every field has a leading batch axis.

    Attributes
    ----------
    beta : float
        NaN for an encoder that belongs to no β, such as one given to `evaluate` without it.
    encoder : array, (X, Z)
        q(z|x). The solver gives a row of zero probability q(z).
    decoder : array, (Z, Y)
        q(y|z).
    marginal : array, (Z,)
        q(z). `solve` lists the largest first, unless ``accelerate=False``. A stack is padded with
        empty clusters.
    complexity : float
        I(X;Z).
    relevance : float
        I(Y;Z).
    objective : float
        complexity − β · relevance, plus (1 − α) H(Z|X).
    n_clusters : int
        Z.
    n_iter : int
        The sweeps taken, without the cheaper steps between them on a large table.
    converged : bool
        Whether the iteration ended before ``max_iter``.
    alpha : float
        As given to `solve`; one number, even for a stack.
    """

    beta: Any
    encoder: Array
    decoder: Array
    marginal: Array
    complexity: Any
    relevance: Any
    objective: Any
    n_clusters: Any
    n_iter: Any
    converged: Any
    alpha: float = 1.0

    def __repr__(self) -> str:
        return short_repr(self, "beta", "complexity", "relevance", "n_clusters", "converged")

    @property
    def labels(self) -> Array:
        """Each row's likeliest cluster, (X,)."""
        return self.encoder.argmax(-1)

    @property
    def entropy(self) -> Any:
        """H(Z), which is the complexity of a hard clustering."""
        entropy = entropy_terms(on_host(self.marginal)).sum(axis=-1)
        if entropy.ndim == 0:
            return float(entropy)
        if device := find_device(marginal=self.marginal):
            with device:
                return device.upload(entropy)
        return like(entropy, self.marginal)

    def encode(self, rows: Array) -> Array:
        """q(z | row) for new rows, by the rule that made the encoder.

        A solution with no β gives each row wholly to the cluster of least KL divergence. A row that
        every cluster finds impossible, for a word that it has never seen, is compared with slightly
        smoothed clusters. Columns that were empty in the table are ignored.

        Parameters
        ----------
        rows : array, (n, Y) or (Y,)
            Counts or probabilities on the CPU, dense or sparse. Only a row's proportions matter.

        Returns
        -------
        array, (n, Z) or (Z,)
            For a stack of solutions, with a leading batch axis.

        Examples
        --------
        >>> from infobottle import solve
        >>> solve([[9, 1], [8, 2], [1, 9]], beta=10).encode([[7, 1], [0, 3]]).round(2)
        array([[1., 0.],
               [0., 1.]])
        """
        refuse_gpu("encode", rows=rows)
        n_x, n_z = self.encoder.shape[-2:]
        n_y = self.decoder.shape[-1]
        counts, leading = host_rows(rows, n_y)
        given = conditionals(counts)
        decoders, marginals = on_host(self.decoder), on_host(self.marginal)
        tables = zip(
            decoders.reshape(-1, n_z, n_y).astype(np.float64),
            marginals.reshape(-1, n_z).astype(np.float64),
            on_host(self.beta).reshape(-1).tolist(),
            strict=True,
        )
        encoders = [
            encode_rows(given, decoder, marginal, beta=beta, alpha=self.alpha, n_x=n_x)
            for decoder, marginal, beta in tables
        ]
        shape = (*marginals.shape[:-1], *leading, n_z)
        return like(np.array(encoders, decoders.dtype).reshape(shape), rows)


def single_solution(
    beta: float, arrays: list[Array], stats: np.void, alpha: float = 1.0
) -> Solution:
    """From the encoder, decoder and marginal of one table."""
    values = dict(zip(_native.solver_columns, stats.item(), strict=True))
    scalars = {name: kind(values[name]) for name, kind in _SCALARS.items()}
    encoder, decoder, marginal = arrays
    return Solution(beta, encoder, decoder, marginal, **scalars, alpha=alpha)


def scalar_columns(table: Joint, stats: Stats) -> dict[str, Array]:
    """The scalars of many solutions as arrays, in the table's precision and on its device."""
    return {
        name: table.deliver(stats[name].astype(table.dtype if kind is float else kind))
        for name, kind in _SCALARS.items()
    }
