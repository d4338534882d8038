"""What a call of `study` asks for, and the manifest and fits that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from infobottle.pricing.models.penalty import Bottleneck
from infobottle.pricing.studies import catalogue
from infobottle.pricing.studies.jobs import Window
from infobottle.pricing.studies.plain_training import (
    FIRST_DEFAULTS,
    as_in_folder,
    has_plain_training,
)
from infobottle.pricing.studies.plan import Plan
from infobottle.pricing.studies.schema import FORMAT_VERSION, Cell, Manifest, all_cells, is_network
from infobottle.pricing.studies.store import as_stored

#: The estimator of mutual information, and the networks' training. A folder keeps those that it
#: began with.
ESTIMATOR, TRAINING = "auto", "averaged"


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `study`, checked."""

    data: dict[str, Any]  # The panel's fingerprint.
    windows: list[Window]
    refit: bool
    models: Sequence[str] | Mapping[str, str | catalogue.Maker]
    counts: list[int]  # The values of K.
    factors: pd.DataFrame | None
    bottleneck: Bottleneck
    network: dict[str, Any]  # The arguments that every network gets.
    figures: bool
    figure_factors: int
    figure_months: int
    plain_folder: Manifest | None = None  # The study that it joins, if that has plain training.

    def joining(self, stored: Manifest) -> Self:
        """The request as it stands for a folder that holds this study."""
        return replace(self, plain_folder=stored) if has_plain_training(stored) else self

    @property
    def _network(self) -> dict[str, Any]:
        return self.network | FIRST_DEFAULTS if self.plain_folder else self.network

    @cached_property
    def _makers(self) -> dict[str, catalogue.Maker]:
        makers = catalogue.makers(self.models, self.factors, self.bottleneck, self._network)
        return as_in_folder(makers, self.plain_folder) if self.plain_folder else makers

    def cell(self, name: str, n_factors: int) -> Cell:
        """One of the rows at any K, as a manifest would store it."""
        return as_stored(self._planned_cell(Plan(), name, n_factors))

    def _planned_cell(self, plan: Plan, name: str, n_factors: int) -> Cell:
        return Cell(model=name) | plan.cell(self._makers[name], n_factors, self.windows)

    @cached_property
    def planned(self) -> tuple[Manifest, Plan]:
        """The manifest of this request alone, as it would be stored, and the jobs behind it."""
        plan, figures = Plan(), None
        cells = [self._planned_cell(plan, name, k) for name in self._makers for k in self.counts]
        if self.figures:
            figures = plan.figures(
                self.windows,
                n_factors=self.figure_factors,
                n_months=self.figure_months,
                bottleneck=self.bottleneck,
                network=self._network,
            )
        manifest: Manifest = {
            "infobottle_study": FORMAT_VERSION,
            "data": self.data,
            "arguments": {
                "train_end": self.windows[0].train,
                "validation_end": self.windows[0].validation,
                "refit": self.refit,
                "models": list(self._makers),
                "n_factors": self.counts,
                "bottleneck": self.bottleneck,
                **self.network,
                "figures": self.figures,
            },
            "estimator": ESTIMATOR,
            "windows": [window._asdict() for window in self.windows],
            "cells": cells,
            "figures": figures,
        }
        if not self.plain_folder and any(map(is_network, all_cells(manifest))):
            manifest["training"] = TRAINING
        return as_stored(manifest), plan
