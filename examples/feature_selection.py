"""Pick features by mutual information inside a scikit-learn pipeline."""

import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import infobottle as ib

# The class is the ring in which a point lies, so no feature is correlated with it.
X = np.random.default_rng(0).normal(size=(4000, 50))
y = np.digitize(np.hypot(X[:, 7], X[:, 31]), [0.8, 1.5])

selector = SelectKBest(ib.mutual_info_scores, k=2)
model = make_pipeline(selector, KNeighborsClassifier()).fit(X[:3000], y[:3000])
print("columns kept:", selector.get_support(indices=True))
print(f"test accuracy: {model.score(X[3000:], y[3000:]):.2f}")
