"""Conditional factor models of stock returns, with an information bottleneck on the loadings."""

from infobottle._checks import needing

with needing("pricing"):
    from infobottle.pricing.bottleneck import UnavailableError
    from infobottle.pricing.ipca import IPCA
    from infobottle.pricing.loading import load
    from infobottle.pricing.model import Model
    from infobottle.pricing.networks import Autoencoder, NeuralIPCA
    from infobottle.pricing.panel import Panel
    from infobottle.pricing.reading import read_factors, read_panel
    from infobottle.pricing.report import Report
    from infobottle.pricing.scores import Scores
    from infobottle.pricing.simulation import SimulatedPanel, simulate
    from infobottle.pricing.static import PCA, FamaFrench
    from infobottle.pricing.studies import Study, load_study, study

__all__ = [
    "IPCA",
    "PCA",
    "Autoencoder",
    "FamaFrench",
    "Model",
    "NeuralIPCA",
    "Panel",
    "Report",
    "Scores",
    "SimulatedPanel",
    "Study",
    "UnavailableError",
    "load",
    "load_study",
    "read_factors",
    "read_panel",
    "simulate",
    "study",
]
