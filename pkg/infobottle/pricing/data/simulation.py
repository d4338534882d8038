"""The simulated economy of Gu, Kelly and Xiu (2021), section 4: a panel with known loadings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.checks import whole_number
from infobottle.common.public import public
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.data.ranks import monthly_ranks

#: The three loadings, from the first three characteristics.
_LOADINGS = {
    "linear": lambda a, b, c: (1.2 * a, b, 0.8 * c),
    "nonlinear": lambda a, b, c: (a * a, 2 * a * b, 0.6 * np.sign(c)),
}
#: The last month's year keeps to four digits.
_MOST_MONTHS = 90_000


@public("infobottle.pricing")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SimulatedPanel(Panel):
    """A panel that knows the model which made it. Its slices do too.

    Attributes
    ----------
    kind : {"linear", "nonlinear"}
        The form of the true loadings.
    all_factors : DataFrame, (months, 3)
        The factors of every simulated month, whichever of them this panel holds.
    """

    kind: str
    all_factors: pd.DataFrame

    @property
    def true_factors(self) -> pd.DataFrame:
        """The factors of this panel's months, (T, 3)."""
        return self.all_factors.loc[self.months]

    @property
    def true_loadings(self) -> NDArray[np.float64]:
        """Each row's loadings, (n, 3)."""
        return _loadings(self.kind, self.characteristics)

    @property
    def true_fitted(self) -> NDArray[np.float64]:
        """Each row's loadings times its month's factors: the return without its error, (n,)."""
        factors = self.true_factors.to_numpy().repeat(np.diff(self.offsets), axis=0)
        return np.einsum("ik,ik->i", self.true_loadings, factors)


def _loadings(kind: str, characteristics: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.column_stack(_LOADINGS[kind](*characteristics[:, :3].T.astype(np.float64)))


def simulate(
    kind: str = "nonlinear",
    n_assets: int = 200,
    n_months: int = 180,
    n_characteristics: int = 50,
    seed: int = 0,
) -> SimulatedPanel:
    """Draw a balanced panel from a three-factor model with known loadings.

    Characteristics are AR(1) with ρ ~ U[0.9, 1], ranked each month. Factors are
    N(0.03, 0.1²) + N(0, 0.01²), and errors 0.1·t₅. Months start in January 2000.

    Parameters
    ----------
    kind : {"linear", "nonlinear"}
        The loadings: (1.2c₁, c₂, 0.8c₃), or (c₁², 2c₁c₂, 0.6·sign c₃).
    n_assets, n_months, n_characteristics : int
        The panel's size. Only the first three characteristics matter.
    seed : int
        Sets the random numbers.

    Returns
    -------
    SimulatedPanel
        A `Panel`, with ``true_factors``, ``true_loadings`` and ``true_fitted`` besides.

    Examples
    --------
    >>> panel = simulate("linear")
    >>> errors = panel.returns - panel.true_fitted
    >>> print(f"{errors.std():.2f}")
    0.13
    """
    if not isinstance(kind, str) or kind not in _LOADINGS:
        raise ValueError(f'kind is {kind!r}; it must be "linear" or "nonlinear".')
    n_assets = whole_number("n_assets", n_assets, maximum=np.iinfo(np.int32).max)
    n_months = whole_number("n_months", n_months, maximum=_MOST_MONTHS)
    n_characteristics = whole_number("n_characteristics", n_characteristics, minimum=3)
    generator = np.random.default_rng(whole_number("seed", seed, minimum=0))

    persistence = generator.uniform(0.9, 1, (n_characteristics, 1)).astype(np.float32)
    raw = generator.standard_normal((n_characteristics, n_months, n_assets), np.float32)
    # The first month is drawn from the stationary law, so that no month differs from the rest.
    raw[:, 1:] *= np.sqrt(1 - persistence**2)[:, None]
    for t in range(1, n_months):
        raw[:, t] += persistence * raw[:, t - 1]
    offsets = np.arange(n_months + 1) * n_assets
    characteristics, _ = monthly_ranks(
        lambda j: raw[j].ravel(), n_characteristics, np.arange(offsets[-1]), offsets
    )

    factors = generator.normal(0.03, 0.1, (n_months, 3)) + generator.normal(0, 0.01, (n_months, 3))
    loadings = _loadings(kind, characteristics).reshape(n_months, n_assets, 3)
    errors = 0.1 * generator.standard_t(5, (n_months, n_assets))
    months = pd.period_range("2000-01", periods=n_months, freq="M", name="date")
    return SimulatedPanel(
        months=months,
        offsets=offsets,
        assets=pd.RangeIndex(n_assets),
        asset_codes=np.tile(np.arange(n_assets, dtype=np.int32), n_months),
        returns=(np.einsum("tik,tk->ti", loadings, factors) + errors).ravel(),
        characteristics=characteristics,
        names=tuple(f"c{j + 1}" for j in range(n_characteristics)),
        kind=kind,
        all_factors=pd.DataFrame(factors, months, ["f1", "f2", "f3"]),
    )
