"""Where a concave curve needs another point, by the chord rule.

Each point minimises cost − β · gain, so the curve's slope there is 1/β. Between two points the
curve lies above their chord and below their tangents, and is furthest from the chord at the β whose
slope is the chord's. That β does not depend on the scale of β − β_c, which on a nearly noiseless
table is tiny. The inputs are a curve's points in order of falling β.
"""

import numpy as np

from infobottle.common.arrays import Array, Floats

#: In the unit square, no step is left longer than this, or able to hide more of a bend.
LONGEST_STEP, LARGEST_BEND = 0.06, 5e-4
#: A step is straight, a jump that no grid can fill, if its chord's β differs from an end's by less
#: than the first share of its distance from the onset, plus the second share of itself.
CLOSEST_BETAS, BETA_ROUNDING = 1e-3, 1e-9


def coarse_steps(
    betas: Floats, cost: Floats, gain: Floats, onset: float, split_first: bool = False
) -> tuple[Array, Floats]:
    """The points whose step to the next needs another point, and the β to solve at in each.

    With ``split_first`` the first step needs one however short it is, unless it is a jump.
    """
    cost_scale, gain_scale = (max(float(np.ptp(axis)), 1e-300) for axis in (cost, gain))
    across, up = -np.diff(cost), -np.diff(gain)
    length = np.hypot(across / cost_scale, up / gain_scale)
    turn = np.diff(np.arctan2(cost_scale, gain_scale * betas))
    coarse = (length > LONGEST_STEP) | (length * turn / 8 > LARGEST_BEND)
    coarse[0] |= split_first
    chords = np.divide(across, up, out=np.zeros_like(up), where=up > 0)
    room = np.minimum(betas[:-1] - chords, chords - betas[1:])
    curved = room > CLOSEST_BETAS * np.maximum(chords - onset, 0) + BETA_ROUNDING * chords
    steps = np.flatnonzero(coarse & curved)
    return steps, chords[steps]
