"""The whole published colour curve: our objective at all 1,501 points, and the time taken.

With --baseline, NumPy's annealed iteration is timed too, which takes several minutes.
"""

import argparse

import numpy as np

import infobottle as ib
from harness import timed
from reference import SHARED_DATA
from reference.matrix_form import Textbook

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--baseline", action="store_true")
arguments = parser.parse_args()

joint = np.load(SHARED_DATA / "colour" / "joint.npy")
published = np.loadtxt(SHARED_DATA / "colour" / "curve_bits.csv", delimiter=",", skiprows=1)
betas, complexity, relevance = published.T
seconds, found = timed(lambda: ib.curve(joint, betas))
above = found.objective - (complexity - betas * relevance) * np.log(2)
print(f"ours: {seconds:.1f} s on {ib.build_info().threads} threads, {found.n_iter.sum():,} sweeps")
print(f"objective less the published one: from {above.min():.1e} to {above.max():.1e}")
if arguments.baseline:
    theirs, objective = timed(lambda: Textbook(joint).anneal(betas))
    print(f"NumPy: {theirs:.0f} s, so {theirs / seconds:.1f} times as long")
    print(f"objective less NumPy's: at most {(found.objective - objective).max():.1e}")
