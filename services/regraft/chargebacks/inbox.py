"""Gathers chargebacks into batches to be joined, and keeps those whose decision is not logged."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from regraft.chargebacks.parameters import JOIN
from regraft.messages import Chargeback


@dataclass(frozen=True)
class Claim:
    """All that has been said of one transaction."""

    dated_ms: int
    reversed: bool
    received_at_ms: int

    def merged(self, other: "Claim | None") -> "Claim":
        """The same in either order: the earliest date stands, and so does any reversal."""
        if other is None:
            return self
        return Claim(
            min(self.dated_ms, other.dated_ms),
            self.reversed or other.reversed,
            max(self.received_at_ms, other.received_at_ms),
        )


Claims = dict[str, Claim]
"""By the transaction's id."""


@dataclass
class Delivery:
    claims: Claims = field(default_factory=dict)
    rows: int = 0
    """Repeats included."""
    heard_at_ms: int = 0
    complete: bool = False


@dataclass
class Inbox:
    imports: dict[str, Delivery] = field(default_factory=dict)
    loose: Claims = field(default_factory=dict)
    """Those that are of no import."""
    waiting: Claims = field(default_factory=dict)
    """Those that were looked for and not found, oldest first."""
    given_up: int = 0
    taken_at_ms: int = 0
    retried_at_ms: int = 0

    def add(self, chargebacks: Iterable[Chargeback], now_ms: int) -> None:
        for each in chargebacks:
            claims, key = self.loose, each.transaction_id
            if each.import_id is not None:
                own = self.imports.setdefault(each.import_id, Delivery())
                own.rows, own.heard_at_ms, claims = own.rows + 1, now_ms, own.claims
                own.complete = own.rows >= min(each.import_size, JOIN.largest_import)
            dated_ms = now_ms if each.dated_ms is None else min(each.dated_ms, now_ms)
            claims[key] = Claim(dated_ms, each.reversed, now_ms).merged(claims.get(key))

    def take_imports(self, now_ms: int) -> Iterator[tuple[str, Delivery]]:
        for name, own in list(self.imports.items()):
            if own.complete or now_ms - own.heard_at_ms > JOIN.import_patience_ms:
                del self.imports[name]
                yield name, replace(own, claims=self._with_waiting(own.claims))

    def take_loose(self, now_ms: int) -> Claims:
        if abs(now_ms - self.taken_at_ms) < JOIN.every_ms or not self.loose:
            return {}
        claims, self.loose, self.taken_at_ms = self.loose, {}, now_ms
        return self._with_waiting(claims)

    def take_waiting(self, now_ms: int) -> Claims:
        """To be looked for again. Most are never found, so the pauses grow with their age."""
        since_ms = next((each.received_at_ms for each in self.waiting.values()), now_ms)
        pause_ms = min(max((now_ms - since_ms) / 8, JOIN.every_ms), JOIN.longest_pause_ms)
        if abs(now_ms - max(self.retried_at_ms, since_ms)) < pause_ms:
            return {}
        claims, self.waiting, self.retried_at_ms = self.waiting, {}, now_ms
        return claims

    def keep(self, unmatched: Claims, logged_until_ms: int | None, now_ms: int) -> None:
        """Time for which the log is behind does not count against a chargeback."""
        oldest_ms = (logged_until_ms or 0) - JOIN.patience_ms
        count = len(self.waiting) + len(unmatched)
        self.waiting |= {
            k: each for k, each in unmatched.items() if each.received_at_ms > oldest_ms
        }
        for key in list(islice(self.waiting, max(len(self.waiting) - JOIN.most_waiting, 0))):
            del self.waiting[key]
        self.given_up += count - len(self.waiting)

    def _with_waiting(self, claims: Claims) -> Claims:
        return {key: each.merged(self.waiting.pop(key, None)) for key, each in claims.items()}
