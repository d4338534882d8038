"""The commands `demo`, `study` and `upgrade`. The first two report through `progress`.

Each imports the pricing package, and with it pandas, only when it runs, so --help answers at once.
"""

import re
from typing import Annotated

import typer

from infobottle.commands.demo import demo
from infobottle.commands.study import study
from infobottle.common.build_info import __version__
from infobottle.upgrade import upgrade

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(study)
app.command(
    help="""Rewrite the pickle file OLD, made by infobottle 0.1.0, as the file NEW.

    Opening a pickle can run any code, so upgrade only files that you trust. Saved models and study
    folders need no upgrade.
    """
)(upgrade)

#: The readers' messages suggest keywords. These become flags, and _OPTIONS take a value.
_FLAGS = {
    "percent=True": "--percent",
    "day_first=True": "--day-first",
    "day_first=False": "--month-first",
    "check_leaks=False": "--no-check-leaks",
    "check_monthly=False": "--no-check-monthly",
    "months_per_period=1": "--months-per-period 1",
}
_OPTIONS = (
    "date|asset|returns|returns_date|returns_asset|characteristics|exclude|market_value|timing"
    "|decimal|encoding|risk_free_column|risk_free_units|risk_free_encoding"
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Fast Information Bottleneck kernels, and the asset pricing study that they feed."""


def in_command_terms(error: Exception) -> str:
    """The error's message, with the keywords that it suggests spelled as options."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    message = re.sub("|".join(_FLAGS), lambda match: _FLAGS[match[0]], str(error))
    # A keyword comes with a quoted value, as in decimal=",", or by itself, as in "set date= to".
    message = re.sub(rf'(?<= )({_OPTIONS})=(?=")', lambda match: _option(match) + " ", message)
    return re.sub(rf"(?<= )({_OPTIONS})=(?=[ .,])", _option, message)


def _option(keyword: re.Match[str]) -> str:
    return "--" + keyword[1].replace("_", "-")
