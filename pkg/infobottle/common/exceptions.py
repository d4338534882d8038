"""The warnings and errors that the package defines. Other bad input raises ``ValueError``."""

from infobottle.common.public import public


@public("infobottle")
class ConvergenceWarning(UserWarning):
    """An iteration stopped at its limit before it met its tolerance."""


@public("infobottle")
class EstimateWarning(UserWarning):
    """The samples break an assumption of the estimator, so the estimate cannot be trusted."""


@public("infobottle.pricing")
class UnavailableError(ValueError):
    """The data cannot support this model, number of factors or bottleneck."""
