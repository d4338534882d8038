"""Fast Information Bottleneck kernels. Information is in nats throughout."""

from infobottle._checks import ConvergenceWarning
from infobottle.runtime import BuildInfo, __version__, build_info

__all__ = [
    "BuildInfo",
    "ConvergenceWarning",
    "__version__",
    "build_info",
]
