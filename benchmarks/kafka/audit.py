"""An independent reader of a deployment's topics. It uses none of Regraft's code: only the Kafka
client, fastavro and the published schemas."""

import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

SCHEMAS = Path(__file__).parents[2] / "schemas"


class Audit:
    """Each check gives a figure, and how many things are wrong."""

    def __init__(self, brokers: str, prefix: str, input_topic: str) -> None:
        self._brokers, self._prefix, self._input = brokers, prefix, input_topic
        self.decisions = [
            (
                each["source_partition"],
                each["source_offset"],
                each["transaction_id"],
                each["flagged"],
                each["model_version"],
            )
            for each in self._messages("decisions", "decision")
        ]

    def outcomes(self) -> tuple[str, int]:
        inputs = {
            (m.partition(), m.offset()) for m in self._records(self._input) if m.value() is not None
        }
        letters = [
            (each["source_partition"], each["source_offset"])
            for each in self._messages("dead-letters", "dead-letter")
        ]
        found = Counter([each[:2] for each in self.decisions] + letters)
        lost, extra = len(inputs - found.keys()), found.total() - len(inputs & found.keys())
        figure = (
            f"{len(inputs):,} inputs, {len(self.decisions):,} decisions, "
            f"{len(letters):,} dead letters, {lost:,} lost, {extra:,} repeated"
        )
        return figure, lost + extra

    def traffic(self) -> tuple[str, int]:
        """Scorers' summaries and the monitor's windows, against the decisions and requests."""
        summaries = list(self._messages("traffic", "traffic"))
        requests = [
            (each["transaction_id"], each["reason"])
            for each in self._messages("label-requests", "label-request")
        ]
        flagged = Counter(each[2] for each in self.decisions if each[3])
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
        return figure, (scorers != wanted) + (monitor != wanted) + (flagged != reviewed) + repeated

    def labels(self, confirmed: Mapping[str, str]) -> tuple[str, int]:
        kept = {
            each["transaction_id"]: each["verdict"] for each in self._messages("labels", "label")
        }
        lost = sum(kept.get(name) != verdict for name, verdict in confirmed.items())
        counted = sum(self._window_sums("labels", "reviews"))
        figure = (
            f"{len(confirmed):,} confirmed, {lost:,} lost, {len(kept):,} on Kafka, "
            f"{counted:,} counted by the monitor"
        )
        return figure, lost + abs(counted - len(kept)) + (not confirmed)

    def versions(self) -> tuple[str, int]:
        """Numbers count up, each means one model, and each follows the one that was live."""
        first: dict[int, dict] = {}
        live, wrong = [None], 0
        for each in self._messages("models", "model-version"):
            if earlier := first.get(each["version"]):
                # Closing a version changes its status, and puts the reason in its evidence.
                change = earlier["change"] | {"evidence": each["change"]["evidence"]}
                closed = earlier | {"status": "closed", "change": change}
                wrong += each != closed or earlier["status"] == "live"
                continue
            wrong += each["version"] != len(first) + 1 or each["parent"] != live[-1]
            first[each["version"]] = each
            if each["status"] == "live":
                live.append(each["version"])
        used = {each[4] for each in self.decisions}
        answers = Counter(
            each["command_id"] for each in self._messages("command-results", "command-result")
        )
        commands = {each["id"] for each in self._messages("commands", "command")}
        figure = (
            f"{len(first)} versions, {len(live) - 1} live in turn, {len(used)} used by scorers, "
            f"{len(commands)} commands, {answers.total()} results"
        )
        return figure, wrong + len(used - set(live)) + (answers != Counter(commands))

    def _window_sums(self, *names: str) -> tuple[int, ...]:
        windows = {
            each["start_ms"]: each for each in self._messages("window-reports", "window-report")
        }
        return tuple(sum(each[name] for each in windows.values()) for name in names)

    def _messages(self, topic: str, schema_name: str) -> Iterator[dict]:
        schema = fastavro.parse_schema(json.loads((SCHEMAS / f"{schema_name}.avsc").read_text()))
        for record in self._records(f"{self._prefix}.{topic}"):
            value = record.value()
            # After Confluent's five bytes, or the ten of single-object encoding.
            yield fastavro.schemaless_reader(io.BytesIO(value[10 if value[0] else 5 :]), schema)

    def _records(self, topic: str) -> Iterator[Message]:
        config = {
            "bootstrap.servers": self._brokers,
            "group.id": "audit",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 10,
        }
        with Consumer(config) as consumer:
            unfinished = set(consumer.list_topics(topic, 30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in unfinished])
            while unfinished:
                for record in consumer.consume(10_000, 0.1):
                    if record.error() is None:
                        yield record
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(record.partition())
                    else:
                        raise RuntimeError(record.error())
