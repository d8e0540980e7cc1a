"""Every kind of trouble that a person should hear of. The alert rules are generated from these."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["page", "ticket", "notice"]
"""A page means that payments go undecided or money is being lost now. A ticket can wait for the
morning. A notice is shown, and raises no alert."""


class Kind(NamedTuple):
    severity: Severity
    alert_after: str
    """How long it must last before its alert fires, as Prometheus writes it."""
    title: str


KINDS = {
    "KafkaUnreachable": Kind("page", "1m", "Kafka does not answer"),
    "TopicMissing": Kind("page", "1m", "A topic is missing"),
    "ScoringStopped": Kind("page", "2m", "Nothing is being decided"),
    "MostMessagesFail": Kind("page", "2m", "Most messages become dead letters"),
    "RegistryUnavailable": Kind("page", "5m", "Transactions wait for the registry"),
    "ScorersBehind": Kind("page", "10m", "Scorers are behind"),
    "MessagesDeletedUnread": Kind("page", "0s", "Messages were deleted unread"),
    "FlagsJumped": Kind("page", "5m", "Far more transactions are flagged than usual"),
    "FraudIsPassing": Kind("page", "15m", "Fraud is getting through"),
    "StateUnknown": Kind("ticket", "10m", "The state is unknown"),
    "PartStopped": Kind("ticket", "4m", "A part is not working"),
    "StateLost": Kind("ticket", "0s", "A part has lost its state"),
    "DecisionLogDamaged": Kind("ticket", "0s", "The decision log is damaged"),
    "ScorersOnAnotherModel": Kind("ticket", "5m", "Scorers do not use the live version"),
    "ModelRefused": Kind("ticket", "0s", "A model was refused"),
    "FlagsFell": Kind("ticket", "30m", "Far fewer transactions are flagged than usual"),
    "FeatureVanished": Kind("ticket", "10m", "A feature has vanished"),
    "EverythingSkipped": Kind("ticket", "30m", "Every message is skipped"),
    "DeadLetters": Kind("ticket", "0s", "Some messages have no decision"),
    "RepeatedIds": Kind("ticket", "0s", "Transactions share ids"),
    "WrongTimes": Kind("ticket", "0s", "Transactions have wrong times"),
    "OwnMessagesUnreadable": Kind("ticket", "0s", "Some of Regraft's own messages were skipped"),
    "RebuildFailed": Kind("ticket", "0s", "A rebuild failed"),
    "CommandWaits": Kind("ticket", "5m", "A command waits"),
    "RepairAwaitsApproval": Kind("ticket", "5m", "A repair needs approval"),
    "PartBehind": Kind("ticket", "30m", "A part is behind"),
    "MonitorSilent": Kind("ticket", "10m", "The loss is unknown"),
    "NoLabels": Kind("ticket", "0s", "No labels for a day or more"),
    "NoLabelsYet": Kind("ticket", "1d", "No labels yet"),
    "FewLabels": Kind("ticket", "1d", "Too few labels to see by"),
    "OperatorDisagrees": Kind("ticket", "0s", "An operator's answers are unlike the rest"),
    "RequestsGoUnanswered": Kind("ticket", "1h", "Label requests go unanswered"),
    "ChargebacksConcentrated": Kind("ticket", "0s", "Chargebacks are concentrated in one place"),
    "ChargebacksStopped": Kind("ticket", "0s", "Chargebacks have stopped or thinned"),
    "ChargebacksLate": Kind("ticket", "0s", "Chargebacks take longer than the settings say"),
    "DriftSuspected": Kind("notice", "", "Drift is suspected"),
}
"""By name, the most urgent first."""


@dataclass(frozen=True)
class Concern:
    name: str
    detail: str
    """Whole sentences, which stand without the title and quote nothing from a transaction."""
    subject: str = ""
    """The part, topic or feature that it is about, if any."""

    @property
    def severity(self) -> Severity:
        return KINDS[self.name].severity

    @property
    def title(self) -> str:
        return KINDS[self.name].title
