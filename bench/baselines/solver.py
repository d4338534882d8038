"""The IB curve and the learning onset in NumPy, and how two solvers' objectives are compared."""

import numpy as np

from reference.matrix_form import Textbook

#: Objectives that differ by less than this count as equal.
LEVEL = 1e-6
#: A start with less relevance than this has fallen into p(x), where its β is 0/0.
LEAST_RELEVANCE = 1e-7
#: Dropping starts copies the rest, so it waits until this share of them has converged.
SHARE_TO_DROP = 0.05
#: A cluster that weighs less is dropped.
LEAST_WEIGHT = 1e-12
#: Clusters whose decoders are closer than this, in squared Hellinger distance, are merged.
LEAST_DISTANCE = 1e-6


def objective_gap(ours, theirs):
    """The most by which our objective is worse or, if it never is, by which it is better."""
    gaps = np.atleast_1d(np.subtract(ours, theirs, dtype=float))
    return gaps.max() if gaps.max() > LEVEL else gaps.min()


def anneal_with_merges(joint, betas, tol=1e-8, max_iter=1000):
    """The objective at each β, annealed downward, dropping and merging clusters on the way."""
    textbook = Textbook(joint)
    encoder, objectives = np.eye(joint.shape[0], dtype=joint.dtype), np.empty(len(betas))
    for i in np.argsort(betas)[::-1]:
        encoder, objectives[i] = textbook.run(encoder, float(betas[i]), max_iter, tol)
        encoder = encoder[:, textbook.px @ encoder > LEAST_WEIGHT]
        mass = (encoder.T @ textbook.joint).astype(float)
        roots = np.sqrt(mass / mass.sum(1, keepdims=True))
        first_twin = (roots @ roots.T > 1 - LEAST_DISTANCE).argmax(1)
        encoder = encoder @ (first_twin[:, None] == np.unique(first_twin)).astype(joint.dtype)
    return objectives


def onset(joint, tol=1e-10, max_iter=1000):
    """β_c of a table or a stack without empty rows: the least of 1/ρ² and the β of every start.

    Each vertex of each table is a start. Starts are dropped as they converge, and so a table is
    dropped with its last one. They lie along the last axis, which keeps NumPy's inner loops long.
    """
    stack = joint.reshape(-1, *joint.shape[-2:])
    stack = stack / stack.sum((1, 2), keepdims=True)
    n_tables, n_x, n_y = stack.shape
    px, py = stack.sum(2, keepdims=True), stack.sum(1, keepdims=True)
    scaled = stack / np.sqrt(px * py)
    gram = scaled.mT @ scaled if n_y < n_x else scaled @ scaled.mT
    best = 1 / np.linalg.eigvalsh(gram)[:, -2]

    conditional = stack / px
    table = np.repeat(np.arange(n_tables), n_x)
    output = conditional.reshape(-1, n_y).T.copy()
    complexity, before = -np.log(px.ravel()), np.inf
    px, py = px[:, :, 0].T, py[:, 0].T
    if n_tables > 1:
        conditional = conditional.transpose(1, 2, 0)
        conditional, px, py = (part.take(table, -1) for part in (conditional, px, py))

    for _ in range(max_iter):
        log_ratio = np.log(np.maximum(output, 1e-300) / py)
        relevance = np.einsum("ys,ys->s", output, log_ratio)
        informative = relevance > LEAST_RELEVANCE
        beta = np.where(informative, complexity / np.maximum(relevance, LEAST_RELEVANCE), 1)
        np.minimum.at(best, table[informative], beta[informative])
        moving = informative & (np.abs(beta / before - 1) >= tol)
        if moving.mean() < 1 - SHARE_TO_DROP:
            if not moving.any():
                break
            table, beta, log_ratio = (v.compress(moving, -1) for v in (table, beta, log_ratio))
            if n_tables > 1:
                conditional, px, py = (v.compress(moving, -1) for v in (conditional, px, py))
        before = beta

        log_ratio *= beta
        if n_tables > 1:
            logits = np.einsum("xys,ys->xs", conditional, log_ratio)
        else:
            logits = conditional[0] @ log_ratio
        logits -= logits.max(0)
        cluster = np.exp(logits)
        cluster *= px
        total = cluster.sum(0)
        cluster /= total
        complexity = np.einsum("xs,xs->s", cluster, logits) - np.log(total)
        if n_tables > 1:
            output = np.einsum("xys,xs->ys", conditional, cluster)
        else:
            output = conditional[0].T @ cluster
    return best.reshape(joint.shape[:-2])
