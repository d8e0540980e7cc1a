"""The HTTP API. Docstrings here and in the views are its reference."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field, field_validator

from regraft.console.history import MAX_VERSIONS, MAX_WINDOWS
from regraft.console.queue import QueueCounts
from regraft.console.views import View
from regraft.console.views.overview import Overview
from regraft.console.views.requests import Request
from regraft.console.views.versions import Version, VersionDetail
from regraft.console.web.guard import Approver, Caller, ReadyDesk
from regraft.messages import Chargeback, ImportReceipt
from regraft.messages.labels import Verdict

MAX_BATCH = 1000
MAX_REASON = 1000
USUAL_WINDOWS = 168

VersionAction = Literal["approve", "reject", "rollback"]
WindowCount = Annotated[int, Query(ge=1, le=MAX_WINDOWS)]

# The guard checks the token. This dependency only puts the scheme in the OpenAPI document.
router = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])


class Body(View):
    model_config = ConfigDict(extra="forbid")


class LeaseOrder(Body):
    count: int = Field(1, ge=1, le=MAX_BATCH)
    """How many requests to hold, with those already held."""
    reasons: bool = True
    """False leaves out the reasons for flags, which take some milliseconds each."""


class Leases(View):
    requests: list[Request]
    """In the order in which to answer them."""
    lease_ms: int
    """How long they are yours."""
    queue: QueueCounts
    """The open requests, these included."""


class Answer(Body):
    transaction_id: str
    """As its request gave it."""
    verdict: Verdict
    """`unknown` is "can't tell". `withdrawn` undoes your answer, and leases the request to you."""


class Answers(Body):
    answers: list[Answer] = Field(min_length=1, max_length=MAX_BATCH)
    """If a transaction comes twice, the later answer counts."""


class Receipt(View):
    confirmed: list[str]
    """The transactions whose labels Kafka has."""
    refused: dict[str, str]
    """For each of the others, the reason."""


class Dispute(Body):
    transaction_id: str = Field(min_length=1, max_length=MAX_REASON)
    """As the input message gave it."""
    date: datetime | None = None
    """Of the chargeback, not the transaction, in ISO 8601. UTC by default, and now if left out."""
    reversed: bool = False
    """True if it has been reversed. A reversal stands, whichever of the two is sent first."""

    @field_validator("date")
    @classmethod
    def _since_1970(cls, date: datetime | None) -> datetime | None:
        if date and not 1970 < date.year < 9999:
            raise ValueError("must be a date after 1970")
        return date and date.replace(tzinfo=date.tzinfo or UTC)

    @property
    def message(self) -> Chargeback:
        dated_ms = int(self.date.timestamp() * 1000) if self.date else None
        return Chargeback(self.transaction_id, dated_ms, self.reversed)


class Disputes(Body):
    chargebacks: list[Dispute] = Field(min_length=1, max_length=MAX_BATCH)
    """Only those for fraud. They are searched together for concentrations."""


class Joined(View):
    sent: int
    """How many Kafka has."""
    receipt: ImportReceipt | None
    """What became of them. Null, with status 202, if the recorder has not joined them yet."""


class Order(Body):
    reason: str = Field("", max_length=MAX_REASON)
    """Why, for the history."""


class Outcome(View):
    live_version: int
    """The version that is live now."""


@router.get("/queue")
def count_requests(desk: ReadyDesk) -> QueueCounts:
    """How many requests wait, and how many are held."""
    return desk.counts()


@router.post("/leases")
def lease_requests(desk: ReadyDesk, user: Caller, order: LeaseOrder | None = None) -> Leases:
    """Renews the requests that you hold, and adds the next in line. Nobody else gets them."""
    order = order or LeaseOrder(count=1)
    requests = desk.lease(user.name, order.count, order.reasons)
    return Leases(requests=requests, lease_ms=desk.settings.console.lease, queue=desk.counts())


@router.delete("/leases", status_code=204)
def release_requests(desk: ReadyDesk, user: Caller) -> None:
    """Gives back all that you hold."""
    desk.release(user.name)


@router.post("/labels")
def answer_requests(desk: ReadyDesk, user: Caller, body: Answers) -> Receipt:
    """Replies once Kafka has the labels. After a 503 or a timeout, send the same answers again."""
    verdicts = {answer.transaction_id: answer.verdict for answer in body.answers}
    refused = desk.answer(user.name, verdicts)
    return Receipt(confirmed=[key for key in verdicts if key not in refused], refused=refused)


@router.post("/chargebacks")
def send_chargebacks(_: Approver, desk: ReadyDesk, body: Disputes, response: Response) -> Joined:
    """Joins them to the decision log. Sending them again changes nothing. For approvers only."""
    receipt = desk.backend.charge_back([each.message for each in body.chargebacks])
    response.status_code = 200 if receipt else 202
    return Joined(sent=len(body.chargebacks), receipt=receipt and desk.mask.receipt(receipt))


@router.get("/overview")
def read_overview(desk: ReadyDesk, windows: WindowCount = USUAL_WINDOWS) -> Overview:
    """The loss in the latest windows, and what the monitor suspects."""
    return desk.overview(windows)


@router.get("/versions")
def list_versions(
    desk: ReadyDesk,
    count: Annotated[int, Query(ge=1, le=MAX_VERSIONS)] = 50,
    before: int | None = None,
    minor: bool = True,
) -> list[Version]:
    """The latest versions first. For the next page, give the last number as `before`.

    With `minor` false, closed candidates, and past refinements and refits, are left out.
    """
    return desk.versions(count, before, minor)


@router.get("/versions/{number}")
def read_version(desk: ReadyDesk, number: int, against: int | None = None) -> VersionDetail:
    """A version's tree, and how it differs from its parent or from the version `against`."""
    return desk.version(number, against)


@router.post("/versions/{number}/{action}")
def change_model(
    user: Approver, desk: ReadyDesk, number: int, action: VersionAction, order: Order | None = None
) -> Outcome:
    """Approves or rejects a waiting repair, or rolls back to a version. For approvers only."""
    reason = order.reason if order else ""
    return Outcome(live_version=desk.command(action, user.name, reason, number))
