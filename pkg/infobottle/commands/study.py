"""``infobottle study``: the options of `read_panel`, `read_factors` and `study` in one command."""

import re
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from infobottle.commands.progress import counting, say
from infobottle.common.extras import require


class Timing(StrEnum):
    LAGGED = "lagged"
    LEAD = "lead"
    SAME_MONTH = "same-month"


def _file(text: str) -> Any:
    return Option(help=text, exists=True, metavar="FILE", show_default=False)


def _list(text: str) -> Any:
    return Option(help=f"{text} Separate them by commas.", metavar="LIST", show_default=False)


def _month(part: str) -> Any:
    text = f"The last {part} month, as 1974-12, or a count of months.  [default: equal thirds]"
    return Option(help=text, metavar="MONTH")


_PANEL = "A CSV, Parquet, Feather, Stata, SAS or Excel file, or a Parquet folder."
_TIMING = (
    "lagged: a row is dated by its return, and its characteristics were known before that month. "
    "lead: it is dated by its characteristics, and holds next month's return. same-month: both "
    "belong to the row's month, so the characteristics are lagged for you."
)
_UNITS = (
    "decimal or percent, a month; or annual-decimal or annual-percent. French's files need none."
)
#: `read_factors`'s arguments, as the options that reach it.
_FACTOR_OPTIONS = {
    "percent=True": "--factors-in-percent",
    "percent=False": "--factors-in-decimals",
    "encoding=": "--factors-encoding ",
}


def study(
    panel: Annotated[Path, Argument(help=_PANEL, exists=True)],
    out: Annotated[Path, Option(help="The folder for fits, tables and figures.", file_okay=False)],
    timing: Annotated[Timing, Option(help=_TIMING)],
    date: Annotated[str, Option(help="The column of dates.")] = "date",
    asset: Annotated[str, Option(help="The column of assets.")] = "permno",
    returns: Annotated[str, Option(help="The column of returns.")] = "ret",
    characteristics: Annotated[list[str] | None, _list("Columns to use, if not all.")] = None,
    exclude: Annotated[list[str] | None, _list("Columns to leave out.")] = None,
    market_value: Annotated[str | None, Option(help="The column for value weights.")] = None,
    returns_file: Annotated[Path | None, _file("A second file, with the returns.")] = None,
    returns_date: Annotated[str | None, Option(help="Its column of dates.")] = None,
    returns_asset: Annotated[str | None, Option(help="Its column of assets.")] = None,
    risk_free: Annotated[Path | None, _file("A file of rates to subtract.")] = None,
    risk_free_column: Annotated[str | None, Option(help="Its column, if in doubt.")] = None,
    risk_free_units: Annotated[str | None, Option(help=_UNITS)] = None,
    risk_free_encoding: Annotated[str | None, Option(help="If not --encoding.")] = None,
    factors: Annotated[list[Path] | None, _file("A factor file for FF; may repeat.")] = None,
    factors_in_percent: Annotated[
        bool | None,
        Option("--factors-in-percent/--factors-in-decimals", help="French's files need neither."),
    ] = None,
    factors_encoding: Annotated[str | None, Option(help="If not --encoding.")] = None,
    percent: Annotated[bool, Option("--percent", help="Returns are in percent.")] = False,
    delisting: Annotated[bool, Option(help="Compound CRSP's DLRET into RET.")] = True,
    months_per_period: Annotated[
        int | None, Option(help="The months that each return covers: 3 if quarterly.", min=1)
    ] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="For dates such as 01/03/1957.")
    ] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is in doubt.")] = None,
    encoding: Annotated[str, Option(help="Of the text files.")] = "utf-8",
    check_leaks: Annotated[bool, Option(help="Refuse a column that reveals returns.")] = True,
    check_monthly: Annotated[bool, Option(help="Refuse annual or quarterly returns.")] = True,
    threads: Annotated[int | None, Option(help="For reading the panel.", min=1)] = None,
    train_end: Annotated[str | None, _month("training")] = None,
    validation_end: Annotated[str | None, _month("validation")] = None,
    refit: Annotated[bool, Option("--refit", help="Refit every twelve test months.")] = False,
    models: Annotated[
        list[str] | None,
        _list("Of FF, InstrumentedFF, PCA, IPCA, CA0 to CA3 and NeuralIPCA; add +IB for λ."),
    ] = None,
    n_factors: Annotated[list[str] | None, _list("Values of K, if not 1,3,6,12,24.")] = None,
    bottleneck: Annotated[str, Option(help="λ for the +IB models, or auto.")] = "auto",
    n_seeds: Annotated[int, Option(help="Networks averaged in a model.", min=1)] = 10,
    seed: Annotated[int, Option(help="Sets the random numbers of every network.", min=0)] = 0,
    max_epochs: Annotated[int, Option(help="For each network.", min=1)] = 100,
    device: Annotated[str, Option(help="cpu, cuda or like cuda:1.")] = "cpu",
    figures: Annotated[bool, Option(help="Fit the deep networks of Figures 1 and 2.")] = True,
    figure_factors: Annotated[int, Option(help="K in the figures.", min=1)] = 6,
    figure_months: Annotated[int, Option(help="Last test months in the figures.", min=1)] = 60,
    keep_models: Annotated[
        bool, Option("--keep-models", help="Store the fitted models in the folder's models/.")
    ] = False,
    against: Annotated[
        str | None,
        Option(help="The row for the printed paired errors, if not IPCA.", metavar="ROW"),
    ] = None,
    n_jobs: Annotated[int | None, Option(help="Fits at a time; -1 for one a core.")] = None,
    scheduler: Annotated[str | None, Option(help="The address of your Dask scheduler.")] = None,
) -> None:
    """Fit every model to a panel, and write the paper's tables and figures.

    Each finished fit is stored. After an interruption, the same command continues the study.
    With other --models or --n-factors, it adds those to the folder and fits only what is missing.
    """
    pricing = require("infobottle.pricing", "pricing")
    chosen: dict[str, Any] = {"models": _items(models)} if models else {}
    if n_factors:
        chosen["n_factors"] = [_number("--n-factors", k, int) for k in _items(n_factors)]
    chosen["bottleneck"] = "auto" if bottleneck == "auto" else _number("--bottleneck", bottleneck)
    cuts = [_cut(text, day_first) for text in (train_end, validation_end)]
    if device != "cpu" and not scheduler:
        _check_device(pricing.Autoencoder(1, device=device).device)
    if factors:
        chosen["factors"] = _factors(
            factors,
            percent=factors_in_percent,
            encoding=factors_encoding or encoding,
            decimal=decimal,
            day_first=day_first,
        )
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(require("distributed", "cluster").Client(scheduler))
            stack.enter_context(require("joblib", "pricing").parallel_config("dask", client=client))
        say("Reading the panel")
        data = pricing.read_panel(
            panel,
            date,
            asset,
            returns,
            timing=timing.value,
            characteristics=_items(characteristics) if characteristics else None,
            exclude=_items(exclude or []),
            market_value=market_value,
            returns_file=returns_file,
            returns_date=returns_date,
            returns_asset=returns_asset,
            risk_free=risk_free,
            risk_free_column=risk_free_column,
            risk_free_units=risk_free_units,
            risk_free_encoding=risk_free_encoding,
            percent=percent,
            delisting=delisting,
            months_per_period=months_per_period,
            day_first=day_first,
            decimal=decimal,
            encoding=encoding,
            check_leaks=check_leaks,
            check_monthly=check_monthly,
            threads=threads,
        )
        say(f"{data!r}\n{data.report}")
        try:
            result = pricing.study(
                data,
                *cuts,
                refit=refit,
                n_seeds=n_seeds,
                seed=seed,
                max_epochs=max_epochs,
                device=device,
                figures=figures,
                figure_factors=figure_factors,
                figure_months=figure_months,
                out=out,
                keep_models=keep_models,
                n_jobs=n_jobs,
                progress=stack.enter_context(counting("Fits")),
                **chosen,
            )
        except KeyboardInterrupt:
            say("Interrupted. Finished fits are stored; the same command continues the study.")
            sys.exit(130)
    say(f"Wrote the results to {out}")
    print(result.report(against))


def _items(options: list[str]) -> list[str]:
    return [item.strip() for option in options for item in option.split(",") if item.strip()]


def _number(option: str, text: str, kind: type = float) -> Any:
    try:
        return kind(text)
    except ValueError:
        wanted = "whole numbers, as in 1,3,6" if kind is int else "a number, or auto"
        raise ValueError(f"{option} has {text!r}; it takes {wanted}.") from None


def _cut(text: str | None, day_first: bool | None) -> Any:
    """Up to three digits count months; anything else is a date."""
    from infobottle.pricing.data.dates import month_of

    if text is None:
        return None
    if text.isdecimal() and len(text) < 4:
        return int(text)
    return month_of(text, day_first=day_first)


def _check_device(device: str) -> None:
    try:
        require("infobottle.pricing.networks.device", "pricing").ComputeDevice.open(device)
    except RuntimeError as error:
        raise ValueError(str(error)) from None


def _factors(paths: list[Path], **options: Any) -> Any:
    """`read_factors`, whose messages here name the options for factor files."""
    from infobottle.pricing import read_factors

    try:
        return read_factors(*paths, **options)
    except ValueError as error:
        message = re.sub("|".join(_FACTOR_OPTIONS), lambda m: _FACTOR_OPTIONS[m[0]], str(error))
        raise ValueError(message) from None
