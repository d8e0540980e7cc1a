"""Checks a deployment's topics against what was sent to it, and against each other. Like the reader
that it is given, it uses none of Regraft's code."""

from collections import Counter
from collections.abc import Mapping, Set
from itertools import islice

import polars as pl

from benchmarks.kafka.checks import Check
from benchmarks.kafka.topics import Topics

SOURCE = ("source_partition", "source_offset")


class Audit:
    """Make it once every part has caught up."""

    def __init__(self, topics: Topics) -> None:
        self._messages = topics.messages
        self._inputs = {(each.partition, each.offset): each for each in topics.inputs()}
        self._dead_letters = [
            tuple(each[name] for name in SOURCE) for each in self._messages("dead-letters")
        ]
        unread = iter(self._messages("decisions"))
        self.decisions = pl.concat(map(pl.DataFrame, iter(lambda: [*islice(unread, 50_000)], [])))

    def inputs(self, sent: Counter[tuple[bytes, bytes | None]]) -> Check:
        """The input topic holds each key and value as often as it was sent."""
        found = Counter((each.key, each.value) for each in self._inputs.values())
        missing, extra = (sent - found).total(), (found - sent).total()
        figure = f"{sent.total():,} sent, {missing:,} missing, {extra:,} extra"
        return Check("The input is what was sent", figure, missing + extra + (not sent))

    def outcomes(self) -> Check:
        """Tombstones have none. A payment's key is its id, which its decision must name."""
        inputs = {place: each for place, each in self._inputs.items() if each.value is not None}
        decided = self.decisions.select(SOURCE).rows()
        found = Counter(decided + self._dead_letters)
        lost = len(inputs.keys() - found.keys())
        repeated = found.total() - len(inputs.keys() & found.keys())
        misnamed = sum(
            place in inputs and inputs[place].key != name.encode()
            for place, name in zip(decided, self.decisions["transaction_id"], strict=True)
        )
        figure = (
            f"{len(inputs):,} inputs, {len(decided):,} decisions, "
            f"{len(self._dead_letters):,} dead letters, {lost:,} lost, {repeated:,} repeated, "
            f"{misnamed:,} under another's id"
        )
        return Check("One outcome for every input", figure, lost + repeated + misnamed)

    def dead_letters(self, damaged_values: Set[bytes]) -> Check:
        damaged = {place for place, each in self._inputs.items() if each.value in damaged_values}
        refused = set(self._dead_letters)
        good, missed = len(refused - damaged), len(damaged - refused)
        figure = f"{len(damaged):,} damaged, {missed:,} of them not refused, {good:,} good refused"
        return Check("Dead letters are the damaged inputs", figure, good + missed + (not damaged))

    def traffic(self) -> Check:
        """Scorers' summaries and the monitor's windows, against the decisions and requests."""
        summaries = list(self._messages("traffic"))
        requests = [
            (each["transaction_id"], each["reason"]) for each in self._messages("label-requests")
        ]
        flagged = Counter(self.decisions.filter("flagged")["transaction_id"])
        reviewed = Counter(name for name, reason in requests if reason == "flagged")
        wanted = len(self.decisions), flagged.total(), len(requests) - reviewed.total()
        scorers = (
            sum(each["totals"]["transactions"] for each in summaries),
            sum(each["totals"]["flagged"] for each in summaries),
            sum(each["labels_bought"] for each in summaries),
        )
        monitor = self._window_sums("transactions", "flagged", "labels_requested")
        repeated = len(requests) - len(dict(requests))
        figure = (
            f"(decided, flagged, bought) {wanted}, by summaries {scorers}, by windows {monitor}"
        )
        wrong = (scorers != wanted) + (monitor != wanted) + (flagged != reviewed) + repeated
        return Check("Traffic totals match", figure, wrong)

    def labels(self, confirmed: Mapping[str, str]) -> Check:
        kept = {each["transaction_id"]: each["verdict"] for each in self._messages("labels")}
        lost = sum(kept.get(name) != verdict for name, verdict in confirmed.items())
        counted = sum(self._window_sums("labels", "reviews"))
        figure = (
            f"{len(confirmed):,} confirmed, {lost:,} lost, {len(kept):,} on Kafka, "
            f"{counted:,} counted by the monitor"
        )
        wrong = lost + abs(counted - len(kept)) + (not confirmed)
        return Check("Every confirmed label", figure, wrong)

    def requests_answered(self) -> Check:
        asked, answered = (
            {each["transaction_id"] for each in self._messages(topic)}
            for topic in ("label-requests", "labels")
        )
        left = len(asked - answered)
        figure = f"{len(asked):,} asked, {left:,} never answered"
        return Check("Every label request", figure, left + (not asked))

    def versions(self) -> Check:
        """Numbers count up, each follows the one that was live, and none changes once live."""
        latest: dict[int, dict] = {}
        live, wrong = [None], 0
        for each in self._messages("models"):
            earlier = latest.get(each["version"])
            if earlier is None:
                wrong += each["version"] != len(latest) + 1 or each["parent"] != live[-1]
            elif each["status"] == "closed":
                # Closing changes the status, and puts the reason in the evidence.
                change = earlier["change"] | {"evidence": each["change"]["evidence"]}
                closed = {"status": "closed", "change": change, "rejected": each.get("rejected")}
                if "rejected" not in earlier:  # The first release spelt the same model otherwise.
                    closed["model"] = each["model"]
                wrong += closed | each != earlier | closed or earlier["status"] == "live"
            else:
                waits = earlier["status"] == each["status"] == "waiting"
                wrong += not waits or each["parent"] != live[-1]
            wrong += each == earlier
            latest[each["version"]] = each
            if each["status"] == "live":
                live.append(each["version"])
        used = set(self.decisions["model_version"])
        answers = Counter(each["command_id"] for each in self._messages("command-results"))
        commands = {each["id"] for each in self._messages("commands")}
        figure = (
            f"{len(latest)} versions, {len(live) - 1} live in turn, {len(used)} used by scorers, "
            f"{len(commands)} commands, {answers.total()} results"
        )
        wrong += len(used - set(live)) + (answers != Counter(commands))
        return Check("One line of model versions", figure, wrong)

    def _window_sums(self, *names: str) -> tuple[int, ...]:
        windows = {each["start_ms"]: each for each in self._messages("window-reports")}
        return tuple(sum(each[name] for each in windows.values()) for name in names)
