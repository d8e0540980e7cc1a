"""Which key a model's warm profiles are hashed under, and moving them to a deployment's.

A model usually brings its own key in its file, so it works anywhere. Whoever holds the key can test
guesses against the hashes, so for card numbers and personal details it is kept outside the file.
"""

import os
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from regraft.errors import RegraftError
from regraft.model.model import Model
from regraft.profiles import Key, Warm

SECRET = "REGRAFT_SECRET"


def _outside_key() -> Key:
    """From the secret if it is set, and else this user's own, which is made on first use."""
    if secret := os.environ.get(SECRET):
        return Key.of(secret)
    path = _own_secret()
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}")
            draft.touch(0o600)
            draft.write_text(secrets.token_hex(32))
            with suppress(FileExistsError):
                path.hardlink_to(draft)  # Whole or not at all, and never over another's.
            draft.unlink()
        return Key.of(path.read_text().strip())
    except OSError as error:
        raise RegraftError(
            f"cannot keep a key for profiles in {path}: {error.strerror}\n"
            f"Set {SECRET} to a long random text."
        ) from error


def key_of(warm: Warm, *others: Key) -> Key:
    """Raises RegraftError if it is not the model's own, one of the others, or an outside key."""
    if not (warm.payments or warm.outcomes):  # A published version has handed them over.
        return Key.of("")
    known = [warm.key, *others, Key.of(os.environ.get(SECRET, ""))]
    if os.access(path := _own_secret(), os.R_OK):
        known.append(Key.of(path.read_text().strip()))
    for key in known:
        if key and key.fingerprint == warm.fingerprint:
            return key
    raise RegraftError(
        "the model's profiles are hashed under a key that is not on this machine\n"
        f"Set {SECRET} as it was where the model was made. If none was set, copy {path} from there."
    )


def for_deployment(model: Model, key: Key) -> Model:
    """With its warm profiles under the deployment's key, and no key of its own."""
    if model.warm is None:
        return model
    return replace(model, warm=model.warm.rekeyed(key_of(model.warm, key), key))


def for_file(model: Model) -> Model:
    """With its warm profiles under an outside key, if their own would give private values away."""
    if model.warm and model.warm.private and model.warm.key:
        return for_deployment(model, _outside_key())
    return model


def _own_secret() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "regraft", "secret")
