"""Fast Information Bottleneck kernels. Information is in nats throughout."""

from infobottle._checks import ConvergenceWarning
from infobottle._estimate import EstimateWarning
from infobottle.information import layerwise_information, mutual_info_scores, mutual_information
from infobottle.layerwise import LayerwiseInformation
from infobottle.recording import record_layers
from infobottle.runtime import BuildInfo, __version__, build_info

__all__ = [
    "BuildInfo",
    "ConvergenceWarning",
    "EstimateWarning",
    "LayerwiseInformation",
    "__version__",
    "build_info",
    "layerwise_information",
    "mutual_info_scores",
    "mutual_information",
    "record_layers",
]
