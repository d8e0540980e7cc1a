from confluent_kafka.admin import NewTopic

from regraft.streaming.offsets import kept_offsets

PARTITIONS, ROUNDS = 12, 6
MODEL = [bytes(size) for size in (1, 6000, 100, 500_000, 500_000, 100_000)]
"""Chunks that take two requests."""


def test_nothing_is_lost_that_is_written_while_a_broker_takes_up_a_new_topic(cluster):
    """It is a race. With several requests in flight, about one partition in ten loses its first."""
    producers = [cluster.producer() for _ in range(PARTITIONS)]
    for number in range(ROUNDS):
        topic = cluster.topic(f"new-{number}")
        cluster.admin().create_topics([NewTopic(topic, PARTITIONS, 1)])[topic].result()
        while topic not in cluster.metadata().topics:
            pass
        for partition, producer in enumerate(producers):
            for chunk in MODEL:
                producer.produce(topic, chunk, partition=partition)
        assert [producer.flush(60) for producer in producers] == [0] * PARTITIONS
        kept = kept_offsets(cluster, [(topic, partition) for partition in range(PARTITIONS)])
        assert set(kept.values()) == {range(len(MODEL))}
