"""``infobottle demo``: an IB curve and a small study, as a first thing to run."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

import infobottle as ib
from infobottle.commands.progress import counting, say
from infobottle.common.extras import require


def demo(
    out: Annotated[Path, Option(help="The folder for results.", file_okay=False)] = Path("demo"),
) -> None:
    """Solve an IB curve and run a small study on a simulation. It needs no data."""
    pricing = require("infobottle.pricing", "pricing")
    figures = require("matplotlib.figure", "pricing")

    say("Solving the IB curve of a channel that blurs 64 values")
    values = np.linspace(-3, 3, 64)
    joint = np.exp(-(values[:, None] ** 2) / 2 - 2 * (values - values[:, None]) ** 2)
    curve, onset = ib.curve(joint), ib.onset(joint)
    figure = figures.Figure((5.2, 3.8), layout="constrained")
    curve.plot(figure.subplots())
    print(f"IB curve at {len(curve.beta)} values of β; its onset is at β = {onset.beta:.4f}\n")

    say("Pricing a simulated market of 200 stocks, which has three true factors")
    panel = pricing.simulate("linear", n_characteristics=20)
    with counting("Fits") as progress:
        result = pricing.study(
            panel,
            n_factors=[1, 3, 12],
            factors=panel.true_factors,
            n_seeds=1,
            max_epochs=30,
            figure_factors=12,
            out=out,
            progress=progress,
        )
    # Only now is the folder known to be the demo's own.
    figure.savefig(out / "information_plane.png", dpi=200)
    print(result)
    print(result.to_text("n_active"))
    print(f"In {out}: information_plane.png, figure1.png (information by layer),")
    print("figure2.png (cumulative returns), and the tables as CSV and LaTeX.")
