"""Fills in the report's page."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import numpy as np

from regraft.chargebacks.loss import matured_loss
from regraft.durations import SECOND, format_duration
from regraft.files import write_text
from regraft.messages import ModelVersion
from regraft.offline.backtest import Backtest
from regraft.offline.charts import chart
from regraft.offline.report.figures import Figures
from regraft.offline.report.outcomes import compare


@dataclass(frozen=True)
class Repair:
    version: ModelVersion
    refinements: list[ModelVersion]


def write_report(path: Path, result: Backtest) -> None:
    """Also runs plain retraining on the same transactions, which is most of the time it takes."""
    write_text(path, _render(result))


def _render(result: Backtest) -> str:
    comparison, timed = compare(result), result.live.roles.time is not None
    figures = Figures(result, comparison)
    truths = figures.true_losses
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "whole": lambda number: f"{round(number):,}",
        "signed": lambda number: f"{round(number):+,}",
        "moment": _moment if timed else lambda ms: f"row {ms // SECOND:,}",
        "duration": format_duration if timed else lambda ms: f"{ms // SECOND:,} rows",
        "image": _image,
    }
    return pages.get_template("page.html").render(
        result=result,
        options=result.options,
        money=result.first_model.amount is not None,
        unit=result.first_model.money.suffix,
        found=comparison,
        figures=figures,
        windows=list(zip(result.windows, truths, strict=True)),
        matured=[matured_loss(w, result.charged_back.get(w.start_ms)) for w in result.windows],
        # Sums of the same costs in another order can differ in their last digits.
        covered=sum(
            window.loss.low - 1e-6 <= truth <= window.loss.high + 1e-6
            for window, truth in zip(result.windows, truths, strict=True)
        ),
        unlabelled=int(np.isnan(result.live.labels).sum()),
        repairs=_repairs(result.versions[1:]),
    )


def _repairs(versions: Sequence[ModelVersion]) -> list[Repair]:
    """A rule may be refined dozens of times, so refinements go under the repair that added it."""
    repairs, grafts = [], dict[int, Repair]()
    for version in versions:
        change = version.change
        if version.status == "live" and change.kind == "refine" and change.leaves[0] in grafts:
            grafts[change.leaves[0]].refinements.append(version)
        elif version.status in ("live", "waiting"):
            repairs.append(Repair(version, []))
            if change.kind == "graft":
                grafts[change.leaves[0]] = repairs[-1]
    return repairs


def _image(draw: Callable[..., None], height: float = 3.4) -> str:
    return f"data:image/svg+xml;base64,{b64encode(chart(draw, height).encode()).decode()}"


def _moment(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / SECOND, UTC):%Y-%m-%d %H:%M}"
