"""Fast Information Bottleneck kernels. Information is in nats throughout."""

from infobottle.common.build_info import BuildInfo, __version__, build_info
from infobottle.common.exceptions import ConvergenceWarning, EstimateWarning
from infobottle.counting.joint_table import joint_table
from infobottle.divergence.kl_matrix import kl_matrix
from infobottle.information.functions import (
    layerwise_information,
    mutual_info_scores,
    mutual_information,
)
from infobottle.information.layerwise import LayerwiseInformation
from infobottle.information.matrix import mutual_info_matrix
from infobottle.information.plane import InformationPlane, information_plane
from infobottle.information.recording import RecordedLayers, record_layers
from infobottle.information.significance.independence import IndependenceTest, independence_test
from infobottle.information.transfer import transfer_entropy
from infobottle.solver.agglomerate import agglomerate
from infobottle.solver.curve import Curve, curve
from infobottle.solver.evaluate import evaluate
from infobottle.solver.fit import CurveFit
from infobottle.solver.gaussian import GaussianCurve, gaussian_curve
from infobottle.solver.onset import Onset, onset
from infobottle.solver.partition import partition
from infobottle.solver.rate_distortion import Capacity, RateDistortion, capacity, rate_distortion
from infobottle.solver.series import information_series
from infobottle.solver.solution import Solution
from infobottle.solver.solve import solve

__all__ = [
    "BuildInfo",
    "Capacity",
    "ConvergenceWarning",
    "Curve",
    "CurveFit",
    "EstimateWarning",
    "GaussianCurve",
    "IndependenceTest",
    "InformationPlane",
    "LayerwiseInformation",
    "Onset",
    "RateDistortion",
    "RecordedLayers",
    "Solution",
    "__version__",
    "agglomerate",
    "build_info",
    "capacity",
    "curve",
    "evaluate",
    "gaussian_curve",
    "independence_test",
    "information_plane",
    "information_series",
    "joint_table",
    "kl_matrix",
    "layerwise_information",
    "mutual_info_matrix",
    "mutual_info_scores",
    "mutual_information",
    "onset",
    "partition",
    "rate_distortion",
    "record_layers",
    "solve",
    "transfer_entropy",
]
