"""Fast Information Bottleneck kernels. Information is in nats throughout."""

from infobottle._checks import ConvergenceWarning
from infobottle._estimate import EstimateWarning
from infobottle.divergence import kl_matrix
from infobottle.gaussian import GaussianCurve, gaussian_curve
from infobottle.information import layerwise_information, mutual_info_scores, mutual_information
from infobottle.layerwise import LayerwiseInformation
from infobottle.learning_onset import Onset, onset
from infobottle.recording import record_layers
from infobottle.runtime import BuildInfo, __version__, build_info
from infobottle.series import information_series
from infobottle.solver import Solution, solve
from infobottle.tables import joint_table
from infobottle.tradeoff import Curve, curve

__all__ = [
    "BuildInfo",
    "ConvergenceWarning",
    "Curve",
    "EstimateWarning",
    "GaussianCurve",
    "LayerwiseInformation",
    "Onset",
    "Solution",
    "__version__",
    "build_info",
    "curve",
    "gaussian_curve",
    "information_series",
    "joint_table",
    "kl_matrix",
    "layerwise_information",
    "mutual_info_scores",
    "mutual_information",
    "onset",
    "record_layers",
    "solve",
]
