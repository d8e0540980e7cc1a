"""`regraft explain --id`, for a decision in the log."""

from dataclasses import asdict
from pathlib import Path

from regraft.cli.lookup import shown
from regraft.cli.model_option import open_model
from regraft.cli.printing import print_json, print_lines
from regraft.console.masking import Mask
from regraft.durations import utc
from regraft.model.describe import percent
from regraft.operations.lookups import explain_logged
from regraft.settings import load_settings


def explain_live(
    id: str, row: int | None, model: str | None, as_json: bool, config: Path | None
) -> None:
    settings = load_settings(config)
    found = explain_logged(settings, id, row, open_model(model, config) if model else None)
    decision, mask = found.decision, Mask(settings, found.model)
    explanation = mask.explanation(found.explanation)
    if as_json:
        logged = {"logged": shown(decision, mask), "times_decided": found.times_decided}
        print_json(asdict(explanation) | logged)
        return
    lines = [f"Decided at {utc(decision.decided_at_ms)} by version {decision.model_version}."]
    if (count := found.times_decided) > 1:
        lines.append(f"This id was decided {count:,} times: --row 0 to {count - 1} picks one.")
    if model:
        verdict = "flagged" if decision.flagged else "passed"
        lines.append(
            f"It was {verdict}, at {percent(decision.probability)}. "
            f"On the logged features, --model {model} gives:"
        )
    print_lines([*lines, *explanation.lines()])
