"""Conditional factor models of stock returns, with an information bottleneck on the loadings."""

from infobottle.pricing.panel import Panel
from infobottle.pricing.reading import read_factors, read_panel
from infobottle.pricing.simulation import SimulatedPanel, simulate

__all__ = [
    "Panel",
    "SimulatedPanel",
    "read_factors",
    "read_panel",
    "simulate",
]
