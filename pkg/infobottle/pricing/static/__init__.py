"""The baselines whose loadings belong to a stock and never change."""

from infobottle.pricing.static.fama_french import FamaFrench
from infobottle.pricing.static.pca import PCA

__all__ = ["PCA", "FamaFrench"]
