"""Whether a model suits the live messages. Findings name fields, and never quote their values."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from confluent_kafka import Message

from regraft.arrays import Floats
from regraft.learning.suspects import are_card_numbers
from regraft.model.batch import Batch
from regraft.model.features import Feature, encode
from regraft.model.model import Model
from regraft.operations.findings import Finding
from regraft.operations.roles import Values, card_field, words
from regraft.operations.sampling import survey, values_by_field
from regraft.settings import InputSettings
from regraft.streaming.formats.transactions import Decoded, TransactionDecoder
from regraft.streaming.formats.writers import WriterSchemas

ENOUGH_ROWS = 30
"""With fewer, a difference from the history may well be chance."""
OTHER_UNIT = 20
"""A typical value this many times larger or smaller suggests another unit."""

Fields = Mapping[str, Values]


def check_messages(
    records: Sequence[Message], source: InputSettings, schemas: WriterSchemas, model: Model | None
) -> Iterator[Finding]:
    found = survey(records, source, schemas)
    if model is None or not found.samples:
        yield _readability(len(records), len(found.samples), found.refusals)
        return
    decoded = TransactionDecoder(source, schemas).decode(records, model)
    refusals = Counter(reason for _, reason in decoded.refused)
    yield _readability(len(records), len(decoded.batch), refusals)
    kept = [records[place] for place in decoded.kept.tolist()]
    fields = values_by_field((survey(kept, source, schemas) if kept else found).samples)
    if not kept and not refusals:
        field = source.event_field
        types = {str(each.fields.get(field) if field else each.event) for each in found.samples}
        seen = ", ".join(sorted(types)[:10])
        yield Finding("events", "failed", f"the topic has {seen}", "List one in input.events.")
        return
    problems = [*_named_fields(source, model, fields), *_features(source, model, decoded, fields)]
    yield from problems
    if kept and not problems:
        flagged = model.decide(decoded.batch.columns).flagged.mean()
        detail = f"all {len(model.features)} are in the messages; {flagged:.1%} would be flagged"
        yield Finding("features", "ok", detail)
    if not source.card and (card := card_field(fields)):
        detail = (
            "no card field is named, so one stolen card's frauds are told only by their features"
        )
        yield Finding("fields", "warning", detail, f'Set input.card to "{card}".')


def _readability(total: int, readable: int, refusals: Counter[str]) -> Finding:
    detail = f"{readable:,} of the latest {total:,} can be read"
    if skipped := total - readable - refusals.total():
        detail += f", and {skipped:,} would be skipped as tombstones or other events"
    if not refusals:
        return Finding("messages", "ok" if readable else "failed", detail)
    reason, count = refusals.most_common(1)[0]
    fix = f"{count:,} would be dead letters, as {reason}."
    return Finding("messages", "failed" if refusals.total() >= readable else "warning", detail, fix)


def _named_fields(source: InputSettings, model: Model, fields: Fields) -> Iterator[Finding]:
    id_field = source.id or model.id_field
    named = [("id", id_field), ("time", source.time or model.time_field), ("card", source.card)]
    for setting, name in [*named, *(("show", name) for name in source.show)]:
        if name and _path(source, name, fields) not in fields:
            similar = _similar(name, fields)
            fix = f'Set input.{setting} to "{similar}".' if similar else f"Set input.{setting}."
            yield Finding("fields", "failed", f"no message has the {setting} field {name!r}", fix)
    for name in filter(None, [id_field, *source.show, *model.kinds]):
        if are_card_numbers(fields.get(_path(source, name, fields), ())):
            detail = f"{name!r} looks like a card number, and would be copied to Regraft's topics"
            fix = "Use it only as input.card, which is hashed, and train with --ignore for it."
            yield Finding("fields", "failed", detail, fix)


def _features(
    source: InputSettings, model: Model, decoded: Decoded, fields: Fields
) -> Iterator[Finding]:
    paths = {name: _path(source, name, fields) for name in model.kinds}
    unused = {name: values for name, values in fields.items() if name not in paths.values()}
    matrix = encode(model.features, decoded.batch.columns)
    for place, feature in enumerate(model.features):
        live, usual = matrix[:, place], model.history.typical[:, place]
        # The decoder also finds a field by its Avro alias.
        if paths[feature.name] in fields or not np.isnan(live).all():
            yield from _against_history(feature, live, usual, feature.name == model.amount)
        elif feature.name in decoded.absent or _is_usually_known(usual):
            similar = _similar(feature.name, unused)
            mapping = f'"{feature.name}" = "{similar or "its.path"}"'
            fix = f"Under [input.fields] put {mapping}, or train without it."
            yield Finding("features", "failed", f"no message has {feature.name!r}", fix)
    yield from _repeated_ids(decoded.batch)


def _against_history(
    feature: Feature, live: Floats, usual: Floats, is_amount: bool
) -> Iterator[Finding]:
    if len(live) < ENOUGH_ROWS or not _is_usually_known(usual):
        return
    name = feature.name
    live, usual = live[~np.isnan(live)], usual[~np.isnan(usual)]
    if not len(live):
        detail = f"{name!r} is null in every message, and was not in the history"
        yield Finding("features", "failed", detail, "Have it filled in, or train without it.")
    elif feature.kind == "category":
        if (live == feature.unseen).mean() > 0.5 + (usual == feature.unseen).mean():
            detail = f"most values of {name!r} were never seen in the history"
            fix = "Spell them in the history as the messages do, and train again."
            yield Finding("features", "warning", detail, fix)
    elif not 1 / OTHER_UNIT < (ratio := _size_ratio(live, usual)) < OTHER_UNIT:
        detail = f"{name!r} is typically {ratio:.3g} times what it was in the history"
        fix = "Check that both use one unit."
        fix += " For cents, set input.amount_decimals = 2." if is_amount and ratio > 1 else ""
        yield Finding("features", "failed" if is_amount else "warning", detail, fix)


def _size_ratio(live: Floats, usual: Floats) -> float:
    """1 where either is mostly zero, which is the same in any unit."""
    now, then = np.median(np.abs(live)), np.median(np.abs(usual))
    return float(now / then) if now and then else 1.0


def _repeated_ids(batch: Batch) -> Iterator[Finding]:
    if len(batch) >= ENOUGH_ROWS and (distinct := len(set(batch.ids.tolist()))) < 0.9 * len(batch):
        detail = f"{len(batch):,} transactions have only {distinct:,} different ids"
        yield Finding("fields", "failed", detail, "Set input.id to a field that is unique.")


def _is_usually_known(values: Floats) -> bool:
    return bool(np.isnan(values).mean() < 0.5)


def _path(source: InputSettings, name: str, fields: Fields) -> str:
    return path if (path := source.fields.get(name, name)) in fields else name


def _similar(name: str, fields: Fields) -> str | None:
    """A history's `merchant_country` or `country` may be a message's `merchant.countryCode`."""
    wanted = set(words(name))
    if holding := [path for path in fields if wanted <= set(words(path))]:
        return min(holding, key=len)
    return next(iter(difflib.get_close_matches(name, fields, 1, cutoff=0.7)), None)
