"""Conditional factor models of stock returns, with an information bottleneck on the loadings."""

from typing import TYPE_CHECKING, Any

from infobottle._checks import needing, require

with needing("pricing"):
    from infobottle.pricing.panel import Panel
    from infobottle.pricing.report import Report

#: Each of the other names is imported from its module when it is first used.
_MODULES = {
    "Autoencoder": "networks",
    "FamaFrench": "static",
    "IPCA": "ipca",
    "Model": "model",
    "NeuralIPCA": "networks",
    "PCA": "static",
    "Scores": "scores",
    "SimulatedPanel": "simulation",
    "Study": "studies",
    "UnavailableError": "bottleneck",
    "load": "loading",
    "load_study": "studies",
    "read_factors": "reading",
    "read_panel": "reading",
    "simulate": "simulation",
    "study": "studies",
}

if TYPE_CHECKING:
    from infobottle.pricing.bottleneck import UnavailableError
    from infobottle.pricing.ipca import IPCA
    from infobottle.pricing.loading import load
    from infobottle.pricing.model import Model
    from infobottle.pricing.networks import Autoencoder, NeuralIPCA
    from infobottle.pricing.reading import read_factors, read_panel
    from infobottle.pricing.scores import Scores
    from infobottle.pricing.simulation import SimulatedPanel, simulate
    from infobottle.pricing.static import PCA, FamaFrench
    from infobottle.pricing.studies import Study, load_study, study
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(require(f"{__name__}.{_MODULES[name]}", "pricing"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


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
