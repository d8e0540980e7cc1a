"""A model that a command is given, as a file or as a version's number."""

import sys
from pathlib import Path

from regraft.model import storage
from regraft.model.model import Model


def model_file(name: str | None) -> Path | None:
    """None for a version. A file whose name is a number is written `./7`."""
    return None if name is None or name.isdecimal() else Path(name)


def open_model(name: str | None, config: Path | None) -> Model:
    """With no name, the live version."""
    if path := model_file(name):
        return storage.load(path)
    # Work on files alone should not wait for Kafka's client to be imported.
    from regraft.settings import load_settings
    from regraft.streaming.cluster import Cluster
    from regraft.streaming.versions import find_version

    return find_version(Cluster(load_settings(config)), int(name) if name else None).model


def noting_cold_profiles(model: Model) -> Model:
    """For a model that is about to decide a file, or to become one."""
    if model.entities and not (model.warm and model.warm.payments):
        print(
            "A published version has no profiles: they stay with its deployment. On a file they "
            "start from nothing, so let the file begin a month before the payments that matter.",
            file=sys.stderr,
        )
    return model
