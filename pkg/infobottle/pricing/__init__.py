"""Conditional factor models of stock returns, with an information bottleneck on the loadings."""

from infobottle.pricing.panel import Panel

__all__ = ["Panel"]
