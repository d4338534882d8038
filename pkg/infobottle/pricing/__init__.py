"""Conditional factor models of stock returns, with an information bottleneck on the loadings."""

from typing import TYPE_CHECKING, Any

from infobottle.common.extras import needing, require

with needing("pricing"):
    from infobottle.pricing.data.panel import Panel
    from infobottle.pricing.data.report import Report

#: Each of the other names is imported from its module when it is first used.
_MODULES = {
    "Autoencoder": "networks.estimators",
    "FamaFrench": "models.fama_french",
    "IPCA": "models.ipca",
    "Model": "models.base",
    "NeuralIPCA": "networks.estimators",
    "PCA": "models.pca",
    "Scores": "evaluation.scores",
    "SimulatedPanel": "data.simulation",
    "Study": "studies.results",
    "UnavailableError": "models.penalty",
    "load": "loading",
    "load_study": "studies.results",
    "read_factors": "reading.read_factors",
    "read_panel": "reading.read_panel",
    "simulate": "data.simulation",
    "study": "studies.run",
}

if TYPE_CHECKING:
    from infobottle.common.exceptions import UnavailableError
    from infobottle.pricing.data.simulation import SimulatedPanel, simulate
    from infobottle.pricing.evaluation.scores import Scores
    from infobottle.pricing.loading import load
    from infobottle.pricing.models.base import Model
    from infobottle.pricing.models.fama_french import FamaFrench
    from infobottle.pricing.models.ipca import IPCA
    from infobottle.pricing.models.pca import PCA
    from infobottle.pricing.networks.estimators import Autoencoder, NeuralIPCA
    from infobottle.pricing.reading.read_factors import read_factors
    from infobottle.pricing.reading.read_panel import read_panel
    from infobottle.pricing.studies.results import Study, load_study
    from infobottle.pricing.studies.run import study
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
