"""What the parts say to each other. The Avro schemas in schemas/ are generated from these classes.

Times are milliseconds since 1970, UTC. `time_ms` is always event time; `*_at_ms` is wall time.
The names in `limits` say what a field may hold.
"""

from regraft.messages.chargebacks import (
    Chargeback,
    ChargebackReport,
    Concentration,
    ImportReceipt,
    MaturedRows,
    Shortfall,
    Span,
    WindowChargebacks,
)
from regraft.messages.health import Heartbeat, Incident
from regraft.messages.labels import Label, LabelRequest, Lead, SamplingPlan, Transaction
from regraft.messages.models import Change, Command, CommandResult, ModelVersion
from regraft.messages.reports import (
    CaseReport,
    DriftReport,
    Estimate,
    FlaggedShare,
    ShiftedFeature,
    SuspiciousLeaf,
    WindowReport,
)
from regraft.messages.scoring import DeadLetter, Decision, Totals, Traffic
from regraft.messages.settled import ConfirmedPattern, SettledLabel, SettledLabels

Message = (
    Traffic
    | LabelRequest
    | Label
    | SettledLabels
    | SamplingPlan
    | DriftReport
    | WindowReport
    | ModelVersion
    | Command
    | CommandResult
    | Chargeback
    | ChargebackReport
    | WindowChargebacks
    | MaturedRows
)
"""What passes in and out of cores. Decisions and dead letters only ever leave the system."""

__all__ = [
    "CaseReport",
    "Change",
    "Chargeback",
    "ChargebackReport",
    "Command",
    "CommandResult",
    "Concentration",
    "ConfirmedPattern",
    "DeadLetter",
    "Decision",
    "DriftReport",
    "Estimate",
    "FlaggedShare",
    "Heartbeat",
    "ImportReceipt",
    "Incident",
    "Label",
    "LabelRequest",
    "Lead",
    "MaturedRows",
    "Message",
    "ModelVersion",
    "SamplingPlan",
    "SettledLabel",
    "SettledLabels",
    "ShiftedFeature",
    "Shortfall",
    "Span",
    "SuspiciousLeaf",
    "Totals",
    "Traffic",
    "Transaction",
    "WindowChargebacks",
    "WindowReport",
]
