"""Conditional factor models of stock returns, with an information bottleneck on the loadings."""

from infobottle.common.extras import needing

# None of these modules imports torch or pyarrow until a network or a file needs it.
with needing("pricing"):
    from infobottle.common.exceptions import UnavailableError
    from infobottle.pricing.data.panel import Panel
    from infobottle.pricing.data.report import Report
    from infobottle.pricing.data.simulation import SimulatedPanel, simulate
    from infobottle.pricing.evaluation.alphas import Alphas
    from infobottle.pricing.evaluation.ipca_tests import BootstrapTest
    from infobottle.pricing.evaluation.scores import Scores
    from infobottle.pricing.loading import load
    from infobottle.pricing.models.base import Model
    from infobottle.pricing.models.comparison import compare
    from infobottle.pricing.models.custom import CustomLoadings
    from infobottle.pricing.models.fama_french import FamaFrench
    from infobottle.pricing.models.ipca import IPCA
    from infobottle.pricing.models.pca import PCA
    from infobottle.pricing.networks.estimators import Autoencoder, NeuralIPCA
    from infobottle.pricing.reading.read_factors import read_factors
    from infobottle.pricing.reading.read_panel import read_panel
    from infobottle.pricing.studies.results import Study, load_study
    from infobottle.pricing.studies.run import study

__all__ = [
    "IPCA",
    "PCA",
    "Alphas",
    "Autoencoder",
    "BootstrapTest",
    "CustomLoadings",
    "FamaFrench",
    "Model",
    "NeuralIPCA",
    "Panel",
    "Report",
    "Scores",
    "SimulatedPanel",
    "Study",
    "UnavailableError",
    "compare",
    "load",
    "load_study",
    "read_factors",
    "read_panel",
    "simulate",
    "study",
]
