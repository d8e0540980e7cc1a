"""Checks a model against the latest messages before it goes live, as `doctor --model` does."""

from regraft.errors import RegraftError
from regraft.model.model import Model
from regraft.operations.findings import Finding
from regraft.operations.sampling import NoInputTopic, latest_records, writer_schemas
from regraft.operations.suitability import check_messages
from regraft.streaming.cluster import Cluster
from regraft.streaming.versions import live_version


def check_model(cluster: Cluster, model: Model) -> list[str]:
    """Returns lines of warnings. Raises RegraftError if the check fails or cannot be made.

    A topic with no messages is only a warning, as a first model is published before any are sent.
    """
    source = cluster.settings.input
    try:
        if not (records := latest_records(cluster)):
            return [f"The model was not checked: {source.topic} is empty."]
        with writer_schemas(cluster) as schemas:
            findings = list(check_messages(records, source, schemas, model))
    except NoInputTopic:
        return [f"The model was not checked: there is no topic {source.topic}."]
    except RegraftError as error:
        raise RegraftError(
            f"the model cannot be checked against the latest messages: {error}\n"
            "Nothing was changed. --force goes on without the check."
        ) from error
    if failures := [_line(each) for each in findings if each.result == "failed"]:
        opening = f"the model does not suit the latest messages of {source.topic}:"
        closing = "Nothing was changed. --force makes it live all the same."
        raise RegraftError("\n".join([opening, *failures, closing]))
    return [f"Warning: {_line(each)}" for each in findings if each.result == "warning"]


def reads_as_live_model(cluster: Cluster, model: Model) -> bool:
    """If so the messages suit it no worse, which is the case whenever a repair is undone."""
    try:
        live = live_version(cluster)
    except RegraftError:  # A live model that cannot be opened is a reason to roll back.
        return False
    return live is not None and _reads(live.model) == _reads(model)


def _reads(model: Model) -> object:
    return model.kinds, model.amount, model.money, model.id_field, model.time_field, model.entities


def _line(finding: Finding) -> str:
    return f"{finding.detail}. {finding.fix or ''}".rstrip()
