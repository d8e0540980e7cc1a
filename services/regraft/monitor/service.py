"""The monitor on Kafka."""

from regraft.messages import (
    ChargebackReport,
    DriftReport,
    Label,
    LabelRequest,
    ModelVersion,
    SamplingPlan,
    SettledLabels,
    Traffic,
    WindowReport,
)
from regraft.monitor.core import Monitor
from regraft.streaming.stateful import StatefulPart

serve = StatefulPart(
    "monitor",
    Monitor,
    reads=(ModelVersion, Traffic, LabelRequest, Label, ChargebackReport),
    writes=(SettledLabels, SamplingPlan, DriftReport, WindowReport),
).serve
