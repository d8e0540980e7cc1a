"""`regraft run`."""

from typing import Literal

from regraft import parts
from regraft.cli.config_option import Config
from regraft.errors import RegraftError
from regraft.settings import load_settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.topics import ensure_topics


def run(
    part: Literal["scorer", "monitor", "updater", "console", "recorder"] | None = None,
    *,
    port: int | None = None,
    config: Config = None,
) -> None:
    """Run one part, or all five, until Ctrl-C or SIGTERM.

    Parameters
    ----------
    part
        With none, each of the five runs in a child process.
    port
        The part's port for /healthz, /readyz and /metrics. 0 takes any free one.
    """
    if port is not None and (part is None or not 0 <= port < 2**16):
        raise RegraftError("--port takes a number up to 65535, and needs one part to be named")
    settings = load_settings(config)
    if part is None:
        settings.check_secret()  # The scorer would say so too, but among the others' logs.
    parts.log_to_stderr(part or "run")
    cluster = Cluster(settings)
    if cluster.embedded:
        raise RegraftError(
            f"{settings.kafka.brokers} is the demo's built-in cluster, which loses data. "
            "`regraft run` needs a real Kafka; `make kafka` starts one."
        )
    ensure_topics(cluster)
    stop = parts.stop_signal()
    if part is not None:
        parts.run_part(settings, part, stop, port)
        return
    with parts.started(settings, *parts.PARTS) as children:
        children.supervise(stop)
