"""The label-request queue: who holds what, and what comes next. No I/O and no clock."""

import heapq
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

from sortedcontainers import SortedList

from regraft.console.packed import PackedRequest
from regraft.errors import RegraftError
from regraft.messages import Label, LabelRequest
from regraft.messages.labels import Verdict

MAX_UNDOABLE = 20_000
"""The answered requests that are kept, so that an undo can reopen them."""
MAX_ANSWERS = 600_000
"""The answers that are remembered. Requests older than all of them expire early."""
RECENT_ANSWERS = 8


class RefusedError(RegraftError):
    """What was asked does not fit the present state, and nothing was changed."""


class Answer(NamedTuple):
    at_ms: int
    transaction_id: str
    verdict: Verdict
    by: str


class Lease(NamedTuple):
    operator: str
    until_ms: int


@dataclass(frozen=True)
class QueueCounts:
    """The open label requests: those nobody holds, those held, and when the oldest was made."""

    waiting: int
    leased: int
    oldest_at_ms: int | None


class LabelQueue:
    """Requests and labels may be added in any order, and more than once."""

    def __init__(self, expiry_ms: int, lease_ms: int, capacity: int) -> None:
        self._expiry_ms, self._lease_ms, self._capacity = expiry_ms, lease_ms, capacity
        self._open: dict[str, PackedRequest] = {}
        self._waiting = SortedList()  # (priority, id) of the open requests that nobody holds
        self._by_age = SortedList()  # (requested_at_ms, id) of all open requests
        self._leases: OrderedDict[str, Lease] = OrderedDict()  # the first to end comes first
        self._closed: OrderedDict[str, PackedRequest] = OrderedDict()
        self._answers: dict[str, Answer] = {}
        self._answers_by_age: list[Answer] = []  # a heap, with superseded answers too
        self._recent: dict[str, deque[Answer]] = defaultdict(lambda: deque(maxlen=RECENT_ANSWERS))
        self._expired_to_ms = 0
        self.dropped: Counter[str] = Counter()
        """Unanswered requests given up so far, as `expired` or `overflow`."""

    def add_request(self, request: LabelRequest) -> None:
        key = request.transaction_id
        if key in self._open or request.requested_at_ms <= self._expired_to_ms:
            return
        if self._standing_answer(key):
            self._keep_for_undo(key, PackedRequest.of(request))
        else:
            self._reopen(key, PackedRequest.of(request))

    def add_label(self, label: Label) -> None:
        # A chargeback leaves its request open. Closing it would take frauds out of the sample.
        if not label.requested:
            return
        key = label.transaction_id
        answer = Answer(label.labelled_at_ms, key, label.verdict, sys.intern(label.labelled_by))
        known = self._answers.get(key)
        if known and (known == answer or known.at_ms > answer.at_ms):
            return
        self._answers[key] = answer
        heapq.heappush(self._answers_by_age, answer)
        if answer.verdict != "withdrawn":
            self._recent[answer.by].append(answer)
            if key in self._open:
                self._keep_for_undo(key, self._remove(key))
        elif key in self._closed:
            self._reopen(key, self._closed.pop(key))
        if len(self._answers_by_age) > MAX_ANSWERS:
            self._expire_to(self._answers_by_age[0].at_ms)

    def advance(self, now_ms: int) -> None:
        """Ends the leases and the requests whose time is up."""
        while self._leases and next(iter(self._leases.values())).until_ms <= now_ms:
            self._release(next(iter(self._leases)))
        self._expire_to(now_ms - self._expiry_ms)

    def lease(self, operator: str, count: int, now_ms: int) -> list[LabelRequest]:
        """Up to `count` requests: those the operator holds, renewed, and then the next in line."""
        self.advance(now_ms)
        keys = self._held_by(operator)[-count:]
        keys += [key for _, key in self._waiting[: count - len(keys)]]
        for key in keys:
            self.hold(operator, key, now_ms)
        return sorted((self._open[key].unpacked() for key in keys), key=lambda r: r.priority)

    def hold(self, operator: str, key: str, now_ms: int) -> None:
        """Leases one request, unless it is closed or somebody else holds it."""
        if key in self._open and self._holder(key) in (None, operator):
            self._waiting.discard((self._open[key].priority, key))
            self._leases[key] = Lease(operator, now_ms + self._lease_ms)
            self._leases.move_to_end(key)

    def release(self, operator: str) -> None:
        for key in self._held_by(operator):
            self._release(key)

    def draft_label(self, operator: str, key: str, verdict: Verdict, now_ms: int) -> Label:
        """The label to send. It counts once it is added, and until then the request stays held.

        An answer is still good after its lease has ended, if nobody else has taken the request.
        """
        self.advance(now_ms)
        stored, standing = self._open.get(key) or self._closed.get(key), self._standing_answer(key)
        if stored is None:
            raise RefusedError("The request has expired, or there never was one.")
        if standing and standing.by != operator:
            raise RefusedError(f"{standing.by} has already answered it.")
        if verdict == "withdrawn" and not standing:
            raise RefusedError("There is no answer to undo.")
        if (holder := self._holder(key)) not in (None, operator):
            raise RefusedError(f"{holder} holds it now.")
        self.hold(operator, key, now_ms)
        # Strictly later than the last label, so that time and the topic agree on which is latest.
        at_ms = max(now_ms, self._answers[key].at_ms + 1) if key in self._answers else now_ms
        return Label(key, verdict, operator, at_ms, stored.unpacked().transaction)

    def requested_at_ms(self, key: str) -> int | None:
        stored = self._open.get(key)
        return stored.requested_at_ms if stored else None

    def recent_answers(self, operator: str) -> list[Answer]:
        """The operator's answers that can still be undone, latest first."""
        answers = sorted(self._recent.get(operator, ()), reverse=True)
        return [
            answer
            for answer in answers
            if self._answers.get(answer.transaction_id) == answer
            and answer.transaction_id in self._closed
        ]

    def counts(self, now_ms: int) -> QueueCounts:
        self.advance(now_ms)
        oldest = self._by_age[0][0] if self._by_age else None
        return QueueCounts(len(self._waiting), len(self._leases), oldest)

    def _standing_answer(self, key: str) -> Answer | None:
        answer = self._answers.get(key)
        return answer if answer and answer.verdict != "withdrawn" else None

    def _holder(self, key: str) -> str | None:
        return self._leases[key].operator if key in self._leases else None

    def _held_by(self, operator: str) -> list[str]:
        return [key for key, lease in self._leases.items() if lease.operator == operator]

    def _release(self, key: str) -> None:
        del self._leases[key]
        self._waiting.add((self._open[key].priority, key))

    def _reopen(self, key: str, stored: PackedRequest) -> None:
        self._open[key] = stored
        self._waiting.add((stored.priority, key))
        self._by_age.add((stored.requested_at_ms, key))
        if len(self._open) > self._capacity:
            # The last in line goes, so that what is answered stays a random sample.
            self._remove(self._waiting[-1][1])
            self.dropped["overflow"] += 1

    def _remove(self, key: str) -> PackedRequest:
        stored = self._open.pop(key)
        self._waiting.discard((stored.priority, key))
        self._by_age.remove((stored.requested_at_ms, key))
        self._leases.pop(key, None)
        return stored

    def _keep_for_undo(self, key: str, stored: PackedRequest) -> None:
        self._closed[key] = stored
        if len(self._closed) > MAX_UNDOABLE:
            self._closed.popitem(last=False)

    def _expire_to(self, time_ms: int) -> None:
        """An answer is forgotten only with its request, which could otherwise be asked again."""
        self._expired_to_ms = time_ms = max(time_ms, self._expired_to_ms)
        while self._by_age and self._by_age[0][0] <= time_ms:
            self._remove(self._by_age[0][1])
            self.dropped["expired"] += 1
        while self._answers_by_age and self._answers_by_age[0].at_ms <= time_ms:
            answer = heapq.heappop(self._answers_by_age)
            if self._answers.get(answer.transaction_id) == answer:
                del self._answers[answer.transaction_id]
                self._closed.pop(answer.transaction_id, None)
