"""The schema registry, through Confluent's client."""

import json
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, cast

from regraft.errors import RegraftError
from regraft.settings import RegistrySettings
from regraft.streaming.formats.framing import BY_GUID, BY_ID, Schema, Unreadable, registry_prefix

MAX_REFERENCES = 500
_MAX_ID = 2**31 - 1
_NO_SUCH_SCHEMA = 40403
_CONFLICT = 409
_SCHEMA_REFUSED = (_CONFLICT, 422)
_READ_ONLY_MODE = 42205
_CONTEXT = re.compile(r":\.[^:]+:")
_NUMERIC_OPTIONS = (
    "cache.capacity",
    "cache.latest.ttl.sec",
    "max.retries",
    "retries.max.wait.ms",
    "retries.wait.ms",
    "timeout",
)

Entry = dict[str, Any]
"""A schema as the registry's API describes it."""


class SchemaUnavailable(RegraftError):  # noqa: N818
    """A schema cannot be had just now. The messages may be good: wait, and try them again."""

    def __init__(self, reason: str, rows: Sequence[int] = ()) -> None:
        super().__init__(reason)
        self.rows = list(rows)
        """The places, in the batch, of the messages that must wait."""


class SchemaNotShown(SchemaUnavailable):
    """The registry answers "not found", and nothing shows that this is not a denial."""


class Registry:
    """Every request blocks for up to `registry.timeout`, and may raise SchemaUnavailable."""

    def __init__(self, settings: RegistrySettings) -> None:
        # Slow to import, and many deployments have no registry.
        from confluent_kafka.schema_registry import SchemaRegistryClient

        # Callers do the retrying, and keep working meanwhile.
        defaults = {"timeout": settings.timeout / 1000, "max.retries": 0}
        options = {
            name: _typed(name, text.get_secret_value()) for name, text in settings.client.items()
        }
        try:
            self._client = SchemaRegistryClient(defaults | options | {"url": settings.url})
        except (ValueError, TypeError, OSError) as error:
            reason = str(error).replace(settings.url or "", "(not shown)")
            raise RegraftError(f"registry.url or registry.client is wrong: {reason}") from None
        self._fetched: defaultdict[str, set[bytes]] = defaultdict(set)
        """For each topic's subject, the prefixes whose schemas the registry has given."""

    @classmethod
    def of(cls, settings: RegistrySettings) -> Self | None:
        return cls(settings) if settings.url else None

    def check(self) -> None:
        with _explained():
            self._client.get_subjects(limit=1)

    def register(self, topic: str, schema: Schema) -> bytes:
        """The prefix for values of this schema on this topic."""
        from confluent_kafka.schema_registry import Schema as Definition

        definition, subject = Definition(json.dumps(schema), "AVRO"), _subject(topic)
        with _explained():
            try:
                return registry_prefix(self._client.register_schema(subject, definition))
            except Exception as error:
                if _status(error) == _CONFLICT:
                    # Apicurio says so too if another part was registering the same schema.
                    return registry_prefix(self._client.register_schema(subject, definition))
                # Karapace denies a write with 404.
                if _status(error) not in (403, 404) and _code(error) != _READ_ONLY_MODE:
                    raise
            # Without the right to write, a schema that an administrator registered will do.
            try:
                found = self._client.lookup_schema(subject, definition)
            except Exception as error:
                if _status(error) != 404:
                    raise
                raise SchemaUnavailable(
                    f"the schema registry neither takes nor shows the schema of {subject}: check "
                    "registry.url, and let Regraft write that subject, or register the schema "
                    "there and let Regraft read it"
                ) from None
            return registry_prefix(found.schema_id or 0)

    def fetch(self, prefix: bytes, topic: str) -> list[str]:
        """The schemas that the one named depends on, in order, and then itself.

        Raises Unreadable only on evidence that the registry has no such Avro schema.
        """
        subject = _subject(topic)
        with _explained():
            entry = self._named(prefix, subject) or self._not_found(prefix, subject)
            if (kind := entry.get("schemaType")) not in (None, "AVRO"):
                raise Unreadable(f"its schema in the registry is {kind}, not Avro")
            self._fetched[subject].add(prefix)
            return list(self._with_references(entry, set()))

    def _named(self, prefix: bytes, subject: str, **query: object) -> Entry | None:
        """None if the registry says that it has no such schema."""
        if not prefix.startswith(BY_ID):
            # Any 404 will do, as most registries have no GUIDs and so no such address.
            return cast(Entry | None, self._get(f"schemas/guids/{uuid.UUID(bytes=prefix[1:])}"))
        if (number := _id_of(prefix)) > _MAX_ID:
            raise Unreadable("the message's schema id is larger than any that a registry gives")
        # The subject picks the context, in which alone an id is unique. Where a producer names
        # its subjects after records, the context in the registry's address may be all there is.
        path = f"schemas/ids/{number}"
        entry = self._get(path, _NO_SUCH_SCHEMA, subject=subject, **query)
        return cast(Entry | None, entry or self._get(path, _NO_SUCH_SCHEMA, **query))

    def _not_found(self, prefix: bytes, subject: str) -> Entry:
        """Karapace words a denial as "not found", so those words alone condemn no message."""
        versions = self._versions(subject)
        if prefix in versions:
            return versions[prefix]  # Karapace hides the id of a version that is soft-deleted.
        holds_the_topics_schemas = bool(versions) and self._fetched[subject] <= versions.keys()
        if not holds_the_topics_schemas and not self._cannot_be_hidden(prefix, subject):
            raise SchemaNotShown(
                "the schema registry does not show a message's schema, and may be denying access: "
                f"check registry.url, and let Regraft read {subject} and any other subject that "
                "the topic's producers use"
            )
        # A right may have been granted between the first answer and the evidence.
        if entry := self._named(prefix, subject):
            return entry
        raise Unreadable("the registry has no schema with the message's id")

    def _versions(self, subject: str) -> dict[bytes, Entry]:
        """By each prefix that names one. Empty if the subject is missing or hidden."""
        versions = {}
        for number in self._get(f"subjects/{subject}/versions", deleted=True) or ():
            entry = self._version(subject, number)
            versions[registry_prefix(entry["id"])] = entry
            if guid := entry.get("guid"):
                versions[BY_GUID + uuid.UUID(guid).bytes] = entry
        return versions

    def _cannot_be_hidden(self, prefix: bytes, subject: str) -> bool:
        """For a topic whose schemas are not all under its own subject."""
        witness = next(iter(self._fetched[subject]), None)
        readable = witness or self._any_readable()
        if not (entry := readable and self._named(readable, subject, fetchMaxId=True)):
            return False
        if (highest := entry.get("maxId")) is None:
            return witness is not None
        if not prefix.startswith(BY_ID) or not 0 < _id_of(prefix) <= highest:
            return True
        # Karapace counts up from 1, so it issued this id. With contexts, ids have gaps.
        return witness is not None and self._get("contexts") is not None

    def _any_readable(self) -> bytes | None:
        for subject in self._client.get_subjects(limit=1)[:1]:
            return registry_prefix(self._version(subject, "latest")["id"])
        return None

    def _with_references(self, entry: Entry, seen: set[tuple[str, int]]) -> Iterator[str]:
        context = _CONTEXT.match(entry.get("subject") or "")
        for reference in entry.get("references") or ():
            subject = reference["subject"]
            if context and not subject.startswith(":."):
                subject = context[0] + subject
            if (version := (subject, reference["version"])) not in seen:
                seen.add(version)
                if len(seen) > MAX_REFERENCES:
                    raise Unreadable(f"its schema has over {MAX_REFERENCES:,} references")
                yield from self._with_references(self._version(*version), seen)
        yield entry["schema"]

    def _version(self, subject: str, version: Any) -> Entry:
        """Of a subject that is known to exist. The client caches all but the latest."""
        try:
            found = self._client.get_version(subject, version, deleted=True)
        except Exception as error:
            if _status(error) != 404:
                raise
            raise SchemaUnavailable(
                f"the schema registry does not show version {version} of {subject}: "
                "let Regraft read that subject"
            ) from None
        names = {"id": found.schema_id, "guid": found.guid, "subject": found.subject or subject}
        return found.schema.to_dict() | names

    def _get(self, path: str, not_found_code: int | None = None, **query: object) -> Any:
        """None for a 404. One without the code asked for is a wrong address or a proxy: raised."""
        try:
            # The client's own calls drop an answer's context and highest id, and may be cached.
            return self._client._rest_client.get(path, query)
        except Exception as error:
            if _status(error) == 404 and not_found_code in (None, _code(error)):
                return None
            raise


def _subject(topic: str) -> str:
    return f"{topic}-value"


def _id_of(prefix: bytes) -> int:
    return int.from_bytes(prefix[1:], "big")


def _typed(name: str, text: str) -> str | float | bool:
    """Settings arrive as text. The name gives the type, as a password may look like a number."""
    if name == "ssl.ca.location":
        return {"true": True, "false": False}.get(text.lower(), text)
    if name not in _NUMERIC_OPTIONS:
        return text
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise RegraftError(f'registry.client."{name}" must be a number, and not negative')
    return float(text)


def _status(error: Exception) -> int | None:
    return getattr(error, "http_status_code", None)


def _code(error: Exception) -> int | None:
    return getattr(error, "error_code", None)


@contextmanager
def _explained() -> Iterator[None]:
    """The client's errors can quote the address, which can hold a password, so ours do not."""
    try:
        yield
    except RegraftError:
        raise
    except Exception as error:
        status = _status(error)
        if status in _SCHEMA_REFUSED:
            raise RegraftError(f"the schema registry refused a schema: {error}") from None
        if status in (401, 403):
            reason = f"denies access (HTTP {status}): check the credentials in registry.client"
        elif status is not None:
            reason = f"answered HTTP {status}: check it, and registry.url"
        elif "CERTIFICATE_VERIFY_FAILED" in str(error):
            reason = (
                'has a certificate that is not trusted: set "ssl.ca.location" in registry.client'
            )
        else:
            reason = f"does not answer ({type(error).__name__}): check it, and registry.url"
        raise SchemaUnavailable(f"the schema registry {reason}") from None
