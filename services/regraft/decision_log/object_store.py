"""A log's folder in Amazon S3, Google Cloud Storage or Azure Blob Storage.

Polars reads the Parquet files itself. It and obstore are built on the same Rust library, so they
take the same options.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import from_url

from regraft.decision_log.folder import Folder, Stored
from regraft.errors import RegraftError

_RETRIES = {"max_retries": 4, "retry_timeout": timedelta(seconds=30)}
"""The library's own would leave a command silent for minutes."""
_OF_CLIENT = re.compile(
    r"(?:aws_|azure_|google_)?"
    r"((?:allow|http\d|pool|proxy|root|randomize)_\w+|(?:connect_|read_)?timeout|user_agent)"
)
"""Options of the HTTP client, such as `allow_http`, which obstore takes apart from the rest."""
_SECRET_WORDS = ("key", "secret", "token", "password")


class ObjectFolder(Folder):
    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        self.location, self.options = url.rstrip("/"), dict(options) or None
        self._secrets = [v for n, v in options.items() if any(w in n for w in _SECRET_WORDS) and v]
        of_client = {n: found[1] for n in options if (found := _OF_CLIENT.fullmatch(n.lower()))}
        given: Any = {
            "config": {name: text for name, text in options.items() if name not in of_client},
            "client_options": {bare: options[name] for name, bare in of_client.items()},
            "retry_config": _RETRIES,
        }
        with self._trying_to("open"):
            self._store = from_url(self.location, **given)

    def names(self) -> list[str]:
        with self._trying_to("list"):
            return [each["path"] for each in self._store.list().collect()]

    def read(self, name: str) -> Stored | None:
        with self._trying_to("read"), suppress(FileNotFoundError):
            found = self._store.get(name)
            tag = _tag(found.meta)
            return Stored(bytes(found.bytes()), tag)
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._trying_to("write"):
            # A crash would leave the parts of an upload behind, unseen and paid for.
            self._store.put(name, data, use_multipart=False)

    def swap(self, name: str, data: bytes, tag: Any) -> object | None:
        with self._trying_to("write"), suppress(AlreadyExistsError, PreconditionError):
            return _tag(self._store.put(name, data, mode=tag or "create"))
        return None

    def delete(self, name: str) -> None:
        with self._trying_to("delete from"), suppress(FileNotFoundError):
            self._store.delete(name)

    @contextmanager
    def _trying_to(self, action: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            reason = " ".join(str(error).partition("\n\nDebug source")[0].split())
            for secret in self._secrets:
                reason = reason.replace(secret, "***")
            raise RegraftError(
                f"cannot {action} the decision log in {self.location}: {reason[:500]}\n"
                "Check decision_log.location and [decision_log.store]."
            ) from None


def _tag(meta: Mapping[str, Any]) -> dict[str, str]:
    return {name: meta[name] for name in ("e_tag", "version") if meta[name] is not None}
