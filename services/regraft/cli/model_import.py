"""`regraft model import`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from regraft.cli.printing import Json
from regraft.cli.train import Out, save_and_report
from regraft.cli.training_options import USUAL_TIMING, ProfiledArguments, TimingArguments
from regraft.files import check_destination
from regraft.offline.training.imported import import_model


def import_(
    model: Path,
    file: Path,
    *,
    out: Out,
    arguments: ProfiledArguments,
    timing: TimingArguments = USUAL_TIMING,
    missing: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    as_json: Json = False,
) -> None:
    """Make a model from a LightGBM or XGBoost file.

    Parameters
    ----------
    model
        LightGBM's text format, or XGBoost's JSON or UBJSON. It becomes the base.
    file
        Labelled transactions, which give the model its tree and its reference for drift.
    missing
        The number that XGBoost took for a missing value, such as -999, or `nan` for none.
    """
    check_destination(out, model, file)
    options = timing.applied(arguments.options)
    with Console(stderr=True).status("Importing"):
        trained = import_model(model, file, arguments.roles, options, missing)
    save_and_report(trained, out, as_json)
