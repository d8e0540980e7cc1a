"""The one line of model versions."""

from dataclasses import dataclass, field, replace

from regraft.messages import Change, Message, ModelVersion
from regraft.messages.models import UPDATER, Status
from regraft.model.model import Model


@dataclass
class VersionHistory:
    """Numbers versions and nodes, neither of which is ever used twice."""

    live: ModelVersion | None = None
    last_version: int = 0
    next_node_id: int = 0
    time_ms: int = 0
    now_ms: int = 0
    written: list[Message] = field(default_factory=list)
    """Emptied at the end of each step."""

    @property
    def model(self) -> Model:
        assert self.live is not None
        return self.live.model

    def write(
        self,
        status: Status,
        model: Model,
        change: Change,
        author: str = UPDATER,
        number: int | None = None,
    ) -> ModelVersion:
        """Under the next number, unless it restates an earlier one."""
        parent, time_ms = self.live.version if self.live else None, self.time_ms or self.now_ms
        number = number or self.last_version + 1
        version = ModelVersion(number, parent, status, change, author, time_ms, self.now_ms, model)
        self.written.append(version)
        self.note(version)
        return version

    def note(self, version: ModelVersion) -> None:
        self.last_version = max(self.last_version, version.version)
        self.next_node_id = max(self.next_node_id, int(version.model.tree.ids.max()) + 1)
        if version.status == "live":
            self.live = version

    def close(self, version: ModelVersion, because: str, *, rejected: bool = False) -> ModelVersion:
        change = replace(version.change, evidence=f"Closed because {because}".strip())
        closed = replace(version, status="closed", change=change, rejected=rejected)
        self.written.append(closed)
        return closed
