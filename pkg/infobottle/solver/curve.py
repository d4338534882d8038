"""The Information Bottleneck over many β: the curve of relevance against complexity."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np

from infobottle import _native
from infobottle._native import SolverMethod
from infobottle.common.arrays import Array, Floats, host_copy
from infobottle.common.checks import real_number, real_numbers
from infobottle.common.progress import reporting
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.backend import Joint, SolverOptions, check_shape
from infobottle.solver.beta_grid import BetaGrid, Point, expand
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.evaluate import check_encoder
from infobottle.solver.fit import CurveFit, fit_encoder
from infobottle.solver.host import on_host
from infobottle.solver.onset import onset_beta
from infobottle.solver.options import check_memory, check_options, open_joint, warn_unless_converged
from infobottle.solver.plotting import plot_plane
from infobottle.solver.solution import Solution, scalar_columns
from infobottle.solver.target import TargetSearch
from infobottle.solver.validation import HeldOutScores, split_counts

#: Points that the automatic grid is assumed to need, when memory is checked.
_USUAL_POINTS = 32


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class Curve:
    """The scalars of a `Solution` as arrays, in the order of ``betas``.

    ``curve[i]`` is the whole `Solution`. Only decoders are stored, so it takes one sweep. A slice,
    a list of indices or a mask gives a `Curve` of those points.

    Attributes
    ----------
    beta : array, (n,)
        The trade-off at each point.
    complexity : array, (n,)
        I(X;Z), in nats.
    relevance : array, (n,)
        I(Y;Z), in nats.
    objective : array, (n,)
        complexity − β · relevance, plus (1 − α) H(Z|X).
    n_clusters : array of int, (n,)
        The clusters in use.
    n_iter : array of int, (n,)
        The sweeps taken.
    converged : array of bool, (n,)
        Whether the iteration ended before ``max_iter``.
    held_out_relevance : array, (n,), or None
        With ``validation``, the relevance on the held-out counts. It can be negative.
    """

    beta: Array
    complexity: Array
    relevance: Array
    objective: Array
    n_clusters: Array
    n_iter: Array
    converged: Array
    held_out_relevance: Array = None
    _table: Joint = field(kw_only=True)
    _options: SolverOptions = field(kw_only=True)
    #: The β, state and stats of each point.
    _points: list[tuple[float, Any, np.void]] = field(kw_only=True)
    #: The counts that were held out, as a NumPy or CSR array.
    _held_out: Any = field(kw_only=True, default=None)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data alone, so that a pickle names no private class."""
        options = self._options._asdict() | {"method": self._options.method.name}
        return vars(self) | {"_table": self._table.as_array(), "_options": options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = state["_options"] | {"method": getattr(SolverMethod, state["_options"]["method"])}
        vars(self).update(
            state, _table=open_joint(state["_table"]), _options=SolverOptions(**options)
        )

    @property
    def betas(self) -> Array:
        """The same as ``beta``."""
        return self.beta

    @property
    def information(self) -> float:
        """I(X;Y), which no relevance exceeds. With ``validation``, that of the training counts."""
        return self._table.information()

    @property
    def best(self) -> Solution:
        """The solution that the held-out counts support; it needs ``validation``.

        Of the points within two standard errors of the highest held-out relevance, it is the best
        of those with the fewest clusters.
        """
        return self[self._best_index()]

    def __len__(self) -> int:
        return len(self._points)

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> "Curve": ...
    def __getitem__(self, index: Any) -> "Solution | Curve":
        if isinstance(index, slice):
            return self._select(list(range(len(self))[index]))
        if np.ndim(index):
            places = index.tolist() if hasattr(index, "tolist") else list(index)
            return self._select(np.arange(len(self))[places].tolist())
        return expand(self._table, Point(*self._points[operator.index(index)]), self._options)

    def __repr__(self) -> str:
        return short_repr(self, "beta", "complexity", "relevance")

    def plot(self, ax: Any = None) -> Any:
        """Draw the information plane, with the onset's tangent and the bound I(X;Y).

        With ``validation`` it also shows the held-out relevance, and marks ``best``.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if not len(self):
            raise ValueError("This curve has no points to plot.")
        columns = (host_copy("curve", c) for c in (self.beta, self.complexity, self.relevance))
        onset = onset_beta(self._table, self._options.threads)
        marks: dict[str, Any] = {}
        if self.held_out_relevance is not None:
            marks = {"held_out": on_host(self.held_out_relevance), "best": self._best_index()}
        return plot_plane(ax, *columns, onset=onset, bound=self.information, **marks)

    def fit(self, encoder: Array) -> CurveFit:
        """Find the β at which an encoder is nearest to optimal, and how near it is.

        The search goes between and beyond the curve's own points, so it does not depend on them.

        Parameters
        ----------
        encoder : array, (X, Z) or (X,), or a Solution
            q(z|x) or labels, as for `evaluate`.

        Returns
        -------
        CurveFit

        Examples
        --------
        >>> from infobottle import curve
        >>> curve([[9, 1], [7, 3], [1, 9]]).fit(["a", "b", "b"])
        CurveFit(beta=2.416, epsilon=0.1479, gnid=0.8354)
        """
        table, options = self._table, self._options
        if not isinstance(table, CpuJoint):
            raise ValueError(
                "This curve is on a GPU, but fit runs on the CPU; make the curve from a table "
                "there, with .cpu() or .get()."
            )
        if options.method != SolverMethod.accelerated:
            raise ValueError("fit needs optimal solutions; make the curve with accelerate=True.")
        checked = check_encoder("fit", encoder, table.shape)
        if checked.ndim != 2:
            raise ValueError(f"encoder has shape {checked.shape}; fit takes one at a time.")
        limit = options.max_clusters if options.max_clusters < table.shape[0] else None
        points = [Point(*point) for point in self._points]
        search = TargetSearch(table, options, points, limit)
        found = fit_encoder(search, checked)
        warn_unless_converged(search.stats(), options, "values of beta")
        return found

    def _select(self, places: list[int]) -> "Curve":
        columns = {
            name: column[places]
            for name, column in vars(self).items()
            if not name.startswith("_") and column is not None
        }
        return replace(self, **columns, _points=[self._points[i] for i in places])

    def _best_index(self) -> int:
        if self._held_out is None:
            raise AttributeError(
                "best needs held-out counts; make the curve with validation=0.2, say."
            )
        if not len(self):
            raise ValueError("This curve has no points, so none is best.")
        assert isinstance(self._table, CpuJoint)
        return HeldOutScores(self._table, self._held_out).choose(
            on_host(self.held_out_relevance), on_host(self.n_clusters), lambda i: self[i].encoder
        )


def curve(
    joint: Array,
    betas: Array | None = None,
    *,
    max_complexity: float | None = None,
    validation: float | Array | None = None,
    n_clusters: int | None = None,
    alpha: float = 1.0,
    init: Array | None = None,
    accelerate: bool = True,
    tol: float | None = None,
    max_iter: int = _native.max_sweeps,
    seed: int = 0,
    progress: bool | Callable[[int, int], None] = False,
    threads: int | None = None,
) -> Curve:
    """Solve one table at many β, each solution starting from its neighbour's.

    Parameters
    ----------
    joint : array, (X, Y)
        Probabilities or counts, as for `solve`.
    betas : sequence of float, optional
        In any order. By default a grid from the onset to saturation, finer where the curve bends.
    max_complexity : float, optional
        Keep only the points of at most this complexity, in nats, and solve few beyond it. Given
        ``betas`` past it are left out, so the curve may be empty.
    validation : float or array (X, Y), optional
        For sampled counts on the CPU, whose curve overstates the relevance: the share of the
        samples to hold out, drawn with ``seed``, or a second table of them. The curve is that of
        the other samples, and gains ``held_out_relevance`` and ``best``.
    n_clusters : int, optional
        The most clusters to use. By default, as many as help.
    alpha : float
        Minimise H(Z) − α H(Z|X) − β I(Y;Z) instead; 0 is the deterministic IB.
    init : array, (X, Z), optional
        The start for the largest β, and for each step up toward ``max_complexity``; with
        ``accelerate=False``, for every β.
    accelerate : bool
        False runs the textbook iteration alone at each β, as in `solve`.
    tol : float, optional
        The change in the objective at which to stop, as in `solve`.
    max_iter : int
        The most sweeps for each β; reaching it gives a `ConvergenceWarning`.
    seed : int
        Varies the random starts, and the samples that ``validation`` holds out.
    progress : bool or callable
        Print a count of the points solved, or call ``progress(done, total)``. The total
        changes as points are added, solved again or found to be too complex.
    threads : int, optional
        The default is every processor that the process may use. The result does not depend on it.

    Returns
    -------
    Curve

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C. Its attribute ``curve`` is a `Curve` of the finished points, as is that of any
        other exception part-way, such as a MemoryError or one raised by ``progress``.

    Examples
    --------
    >>> curve([[0.1, 0.4], [0.35, 0.15]], [2, 5, 50]).relevance.round(4)
    array([0.    , 0.0787, 0.1325])
    """
    table = open_joint(joint, init)
    check_shape(table.shape, stacks=False)
    start, options = check_options(
        table,
        n_clusters=n_clusters,
        alpha=alpha,
        init=init,
        accelerate=accelerate,
        tol=tol,
        max_iter=max_iter,
        seed=seed,
        threads=threads,
    )
    limit = np.inf
    if max_complexity is not None and np.any(max_complexity != np.inf):
        limit = real_number("max_complexity", max_complexity)
    held_out = None
    if validation is not None:
        table, held_out = split_counts(joint, validation, options.seed)
    wanted = None
    if betas is not None:
        wanted = real_numbers("betas", host_copy("betas", betas), _native.max_beta)
    elif init is not None or not accelerate:
        raise ValueError("init and accelerate=False need betas; pass the values to solve at.")
    n_points = _USUAL_POINTS if wanted is None else len(np.unique(wanted))
    check_memory(table, start, options, states=n_points)

    with reporting(progress, "IB curve: {done} of {total} points") as report:
        grid = BetaGrid(table, options, report, limit)
        try:
            if wanted is None:
                grid.solve_automatic(_native.max_beta)
            else:
                grid.solve_given(np.unique(wanted), start)
            places = _places(grid, grid.within(), wanted)
            found = _collect(grid, places, held_out)
        except BaseException as error:
            _attach(error, _collect(grid, _places(grid, grid.finished(), wanted), held_out))
            raise
    warn_unless_converged(grid.stats[list(set(places))], options, "values of beta")
    return found


def _places(grid: BetaGrid, usable: Array, wanted: Floats | None) -> list[int]:
    """Where the grid has a usable point for each wanted β, or else all of them by rising β."""
    places = np.flatnonzero(usable)[::-1].tolist()
    if wanted is None:
        return places
    place_of = dict(zip(grid.betas[places].tolist(), places, strict=True))
    return [place_of[beta] for beta in wanted.tolist() if beta in place_of]


def _collect(grid: BetaGrid, places: list[int], held_out: Any) -> Curve:
    """The `Curve` of those points of the grid, scored on the held-out counts if there are any."""
    table, betas, stats = grid.table, grid.betas[places], grid.stats[places]
    found = Curve(
        table.deliver(betas),
        **scalar_columns(table, stats),
        _table=open_joint(table.as_array()),  # a copy, which changes to `joint` cannot reach
        _options=grid.options,
        _points=list(zip(betas.tolist(), (grid.states[i] for i in places), stats, strict=True)),
    )
    if held_out is None:
        return found
    assert isinstance(table, CpuJoint)
    scores = HeldOutScores(table, held_out)
    relevance = np.array([scores.relevance(found[i].encoder) for i in range(len(found))])
    delivered = table.deliver(relevance.astype(table.dtype))
    return replace(found, held_out_relevance=delivered, _held_out=held_out)


def _attach(error: BaseException, finished: Curve) -> None:
    """Make the finished points ``error.curve``, and say so in the traceback."""
    vars(error)["curve"] = finished
    if len(finished):
        error.add_note(
            f"The curve's finished points, {len(finished)} of them, are this exception's `curve`; "
            "at a prompt, `sys.last_value.curve`."
        )
