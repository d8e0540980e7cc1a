"""`regraft train`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from regraft.cli.printing import Json, print_json, print_lines
from regraft.cli.training_options import USUAL_TIMING, TimingArguments, TrainingArguments
from regraft.files import check_destination
from regraft.model import storage
from regraft.offline import training

Out = Annotated[Path, Parameter(help="Where to write the model.")]


def train(
    file: Path,
    *,
    out: Out,
    arguments: TrainingArguments,
    timing: TimingArguments = USUAL_TIMING,
    as_json: Json = False,
) -> None:
    """Fit a first model to a labelled file.

    Parameters
    ----------
    file
        Labelled transactions.
    """
    check_destination(out, file, arguments.holdout)
    options = timing.applied(arguments.options)
    with Console(stderr=True).status("Starting") as status:
        trained = training.train(file, arguments.roles, options, status.update)
    save_and_report(trained, out, as_json)


def save_and_report(trained: training.Trained, out: Path, as_json: bool) -> None:
    storage.save(trained.model, out)
    if as_json:
        base = trained.model.base
        print_json({"model": out, "base": base.kind if base else "none", **vars(trained.report)})
    else:
        print_lines([*trained.lines(), "", f"Wrote {out}."])
