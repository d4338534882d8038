"""The iterations as a skilled PyTorch user writes them: the GPU benchmarks' baselines."""

import torch

from baselines.solver import LEAST_RELEVANCE


def kl_matrix(p, q):
    p, q = p / p.sum(-1, keepdim=True), q / q.sum(-1, keepdim=True)
    own = torch.xlogy(p, p).sum(-1, keepdim=True)
    return (torch.addmm if p.ndim == 2 else torch.baddbmm)(own, p, q.log().mT, alpha=-1)


class Textbook:
    """Two matrix products and a softmax a sweep, for a table or a stack."""

    def __init__(self, joint):
        self.joint = joint / joint.sum((-2, -1), keepdim=True)
        self.tiny = torch.finfo(joint.dtype).tiny
        self.px = self.joint.sum(-1)
        self.conditional = self.joint / self.px[..., None]

    def decode(self, joint, betas):
        marginal = joint.sum(-1, keepdim=True).clamp_min_(self.tiny)
        return joint.div_(marginal).clamp_min_(self.tiny).log_().mul_(betas), marginal.log_()

    def batched(self, encoder, betas, sweeps):
        """Encoders (batch, X, Z), each with its own products."""
        betas = betas[:, None, None]
        conditional, encoder = (a.expand(len(betas), -1, -1) for a in (self.conditional, encoder))
        for _ in range(sweeps):
            scores, bias = self.decode(encoder.mT @ self.joint, betas)
            encoder = torch.baddbmm(bias.mT, conditional, scores.mT).softmax(-1)
        return encoder

    def logits(self, encoder, betas):
        """For encoders (X, batch, Z) of one table, which share each product."""
        joint = (encoder.flatten(1).T @ self.joint).view(len(betas), -1, self.joint.shape[1])
        scores, bias = self.decode(joint, betas[:, None, None])
        return torch.addmm(bias.view(-1), self.conditional, scores.flatten(0, 1).T).view_as(encoder)

    def side_by_side(self, encoder, betas, sweeps):
        encoder = encoder[:, None].repeat(1, len(betas), 1)
        for _ in range(sweeps):
            encoder = self.logits(encoder, betas).softmax(-1)
        return encoder.transpose(0, 1)

    def anneal(self, betas, runs, tol=1e-8, max_iter=1000, period=10):
        """The objective at falling β, in runs side by side, each annealed from the identity."""
        py = self.joint.sum(0)
        objectives = torch.full_like(betas, torch.inf)
        encoders = torch.eye(len(self.px)).to(betas)[:, None].repeat(1, runs, 1)
        length = -(-len(betas) // runs)
        for step in range(length):
            points = torch.arange(step, len(betas), length, device=betas.device)
            encoder = encoders[:, points // length]
            for _ in range(max_iter // period):
                for _ in range(period):
                    logits = self.logits(encoder, beta := betas[points])
                    encoder = logits.softmax(-1)
                fresh = beta * torch.xlogy(py, py).sum() - self.px @ logits.logsumexp(-1)
                moving = (fresh - objectives[points]).abs() >= period * tol
                objectives[points], encoders[:, points // length] = fresh, encoder
                points, encoder = points[moving], encoder[:, moving]
                if not len(points):
                    break
        return objectives


def onset(joint, drop, tol=1e-10, max_iter=1000, period=10):
    """β_c of a table or a stack without empty rows: the least of 1/ρ² and the β of every start.

    Each vertex of each table is a start. Every ``period`` steps, since looking waits for the GPU,
    it drops the "starts" that have converged, or the "tables" in which all have.
    """
    stack = joint.reshape(-1, *joint.shape[-2:])
    stack = stack / stack.sum((1, 2), keepdim=True)
    n_tables, n_x, n_y = stack.shape
    px, py = stack.sum(2)[:, None], stack.sum(1)[:, None]
    scaled = stack / (px.mT * py).sqrt()
    best = 1 / torch.linalg.eigvalsh(scaled.mT @ scaled)[:, -2]
    conditional, log_px = stack / px.mT, px.log()
    table = torch.arange(n_tables, device=joint.device)
    # These have the tables on their first axis, and the starts on their second.
    output, complexity, before = conditional, -log_px.mT, torch.inf
    if drop == "starts" and n_tables > 1:
        # Each start gets a copy of its table, and leaves with it.
        table = table.repeat_interleave(n_x)
        output, complexity = output.reshape(-1, 1, n_y), complexity.reshape(-1, 1, 1)
        conditional, log_px, py = conditional[table], log_px[table], py[table]
    for step in range(1, max_iter + 1):
        log_ratio = (output / py).clamp_min_(1e-300).log_()
        relevance = (output * log_ratio).sum(-1, keepdim=True)
        informative = relevance > LEAST_RELEVANCE
        beta = torch.where(informative, complexity / relevance, best[table, None, None])
        best.scatter_reduce_(0, table, beta.amin((1, 2)), "amin")
        if step % period == 0:
            moving = informative & ((beta / before - 1).abs() >= tol)
            if drop == "starts" and n_tables == 1:
                kept = moving[0, :, 0].nonzero()[:, 0]
                beta, log_ratio = beta[:, kept], log_ratio[:, kept]
            else:
                kept = moving.flatten(1).any(1).nonzero()[:, 0]
                table, beta, log_ratio = table[kept], beta[kept], log_ratio[kept]
                conditional, log_px, py = conditional[kept], log_px[kept], py[kept]
            if not len(kept):
                break
        before = beta
        log_cluster = (log_ratio.mul_(beta) @ conditional.mT).add_(log_px).log_softmax(-1)
        cluster = log_cluster.exp()
        complexity = log_cluster.sub_(log_px).mul_(cluster).sum(-1, keepdim=True)
        output = cluster @ conditional
    return best.reshape(joint.shape[:-2])
