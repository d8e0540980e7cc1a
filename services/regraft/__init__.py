"""Regraft: a fraud model that knows its loss and repairs itself.

The Python API is imported on first use, which keeps `regraft --help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regraft.api import backtest as backtest
    from regraft.api import decide as decide
    from regraft.api import explain as explain
    from regraft.api import import_model as import_model
    from regraft.api import load as load
    from regraft.api import save as save
    from regraft.api import train as train
    from regraft.errors import RegraftError as RegraftError
    from regraft.model.benefit import BenefitMatrix as BenefitMatrix
    from regraft.model.benefit import Payoff as Payoff
    from regraft.model.explain import Explanation as Explanation
    from regraft.model.model import Model as Model
    from regraft.offline.acquiring.merge import merge_bought as merge_bought
    from regraft.offline.acquiring.plan import plan_acquisition as plan_acquisition
    from regraft.offline.acquiring.simulation import simulate_acquisition as simulate_acquisition
    from regraft.offline.tables import Roles as Roles
    from regraft.offline.training import Trained as Trained
else:
    _HOMES = {
        **dict.fromkeys(
            ("backtest", "decide", "explain", "import_model", "load", "save", "train"), "api"
        ),
        "RegraftError": "errors",
        "BenefitMatrix": "model.benefit",
        "Payoff": "model.benefit",
        "Explanation": "model.explain",
        "Model": "model.model",
        "plan_acquisition": "offline.acquiring.plan",
        "merge_bought": "offline.acquiring.merge",
        "simulate_acquisition": "offline.acquiring.simulation",
        "Roles": "offline.tables",
        "Trained": "offline.training",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'regraft' has no attribute {name!r}")
        return getattr(import_module(f"regraft.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
