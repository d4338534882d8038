"""The tables and figures that a finished study writes into its folder."""

import io
from itertools import combinations
from pathlib import Path

import pandas as pd

from infobottle.pricing.evaluation.paired import COLUMNS, paired_test
from infobottle.pricing.evaluation.scores import NAMES
from infobottle.pricing.studies import formatting
from infobottle.pricing.studies.results import Study, drawing
from infobottle.pricing.studies.store import COMPARISONS, write, write_json


def write_results(study: Study, folder: Path) -> None:
    frames = {
        "scores.csv": study.scores,
        "months.csv": study.months,
        COMPARISONS: _all_comparisons(study),
    }
    texts = {name: formatting.frame_as_csv(frame) for name, frame in frames.items()}
    for name, score in study._tables.items():
        sheet = study._sheet(score)
        texts[f"{name}.csv"] = formatting.as_csv(sheet)
        texts[f"{name}.tex"] = formatting.as_latex(sheet)
    for name, text in texts.items():
        write(folder / name, text.encode())
    write_json(folder / "versions.json", study.versions)
    if study.settings["figures"] is not None:
        for number, figure in enumerate((study.figure1(), study.figure2()), 1):
            for kind in ("pdf", "png"):
                content = io.BytesIO()
                drawing().save(figure, content, kind)
                write(folder / f"figure{number}.{kind}", content.getvalue())


def _all_comparisons(study: Study) -> pd.DataFrame:
    """As `Study.compare`, for each row against every row above it."""
    found, labels, rows = study._estimates, [], []
    for (against, k), (name, other_k) in combinations(found, 2):
        if k == other_k:
            labels += [(name, against, k, score) for score in NAMES]
            rows += paired_test(found[name, k], found[against, k]).tolist()
    index = pd.MultiIndex.from_tuples(labels, names=["model", "against", "n_factors", "score"])
    return pd.DataFrame(rows, index, list(COLUMNS))
