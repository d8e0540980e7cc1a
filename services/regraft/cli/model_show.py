"""`regraft model show`."""

from collections.abc import Callable
from dataclasses import replace

from regraft.cli.config_option import Config
from regraft.cli.model_option import model_file, open_model
from regraft.cli.printing import Json, print_json, print_lines
from regraft.model.describe import describe_leaf, describe_model
from regraft.model.model import Model


def show(model: str | None = None, *, as_json: Json = False, config: Config = None) -> None:
    """Describe a model.

    Parameters
    ----------
    model
        A model file, or a published version's number. By default, the live version.
    """
    opened = open_model(model, config)
    features = list(opened.features)
    hide: Callable[[str], str] = str
    if model_file(model) is None:  # A file belongs to no deployment, and needs no settings.
        from regraft.console.masking import Mask
        from regraft.settings import load_settings

        mask = Mask(load_settings(config), opened)
        hide = mask.text
        features = [replace(f, categories=()) if mask.covers(f.name) else f for f in features]
    if as_json:
        print_json({"features": features} | _summary(opened, hide))
    else:
        print_lines(list(map(hide, describe_model(opened))))


def _summary(model: Model, hide: Callable[[str], str]) -> dict[str, object]:
    tree = model.tree
    plain = ("amount", "typical_amount", "money", "benefit", "id_field", "time_field")
    return {name: getattr(model, name) for name in plain} | {
        "base": model.base.kind if model.base else "none",
        "history_rows": len(model.history),
        "validation": model.validation,
        "grafts": [{"id": g.id, "rule": hide(str(g.rule)), "rate": g.rate} for g in model.grafts],
        "leaves": [
            {
                "id": int(tree.ids[leaf]),
                "rule": hide(describe_leaf(model, int(tree.ids[leaf]))),
                "share": float(tree.seen[leaf] / tree.seen[0]),
                "rate": float(tree.rate[leaf]),
                "multiplier": float(tree.multiplier[leaf] * model.level),
            }
            for leaf in tree.leaves
        ],
    }
