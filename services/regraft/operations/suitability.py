"""Whether a model suits the live messages. Findings name fields, and never quote their values."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from confluent_kafka import Message

from regraft.arrays import Floats
from regraft.input_fields import InputFields
from regraft.model.batch import Batch
from regraft.model.features import Feature
from regraft.model.model import Model
from regraft.operations.amounts import check_currencies, check_flags
from regraft.operations.card_exposure import card_keys, copied_cards
from regraft.operations.entities import check_entities, with_usual_profiles
from regraft.operations.findings import Finding
from regraft.operations.roles import Values, card_field, similar_field
from regraft.operations.sampling import survey, values_by_field
from regraft.profiles.words import measure_of
from regraft.settings import InputSettings
from regraft.streaming.formats.events import NO_TYPE, Action, outcome_of_event, quoted
from regraft.streaming.formats.transactions import Decoded, TransactionDecoder
from regraft.streaming.formats.writers import WriterSchemas

ENOUGH_ROWS = 30
"""With fewer, a difference from the history may well be chance."""
OTHER_UNIT = 20
"""A typical value this many times larger or smaller suggests another unit."""
MAX_LISTED = 30
"""Of event types, since a field that is wrongly taken for the type can have any number."""

Fields = Mapping[str, Values]


def check_messages(
    records: Sequence[Message], source: InputSettings, schemas: WriterSchemas, model: Model | None
) -> Iterator[Finding]:
    found, known = survey(records, source, schemas), InputFields(source, model)
    if model is None or not found.samples:
        yield _readability(len(records), len(found.samples), found.refusals)
        return
    decoder = TransactionDecoder(source, schemas)
    decoded = decoder.decode(records, model)
    refusals = Counter(reason for _, reason in decoded.refused)
    yield _readability(len(records), len(decoded.batch), refusals)
    kept = [records[place] for place in decoded.kept.tolist()]
    fields = values_by_field((survey(kept, source, schemas) if kept else found).samples)
    types = decoder.event_types(records, model) if decoded.refused or not kept else []
    if not kept and _none_is_chosen(types, source):
        if seen := sorted(set(filter(None, types)))[:MAX_LISTED]:
            yield Finding(
                "events", "failed", f"the topic has {quoted(seen)}", "List one in input.events."
            )
        else:
            yield Finding(
                "events", "failed", "no message has a name as its type", "Check input.event_field."
            )
        return
    if kept:
        strangers = {
            event: values_by_field(survey(group, source, schemas).samples)
            for event, group in _never_scored(records, types, decoded).items()
        }
        yield from _other_events(source, model, strangers)
    problems = [
        *_named_fields(known, fields),
        *copied_cards(known, source.show, model, fields),
        *_features(known, model, decoded, fields),
        *check_entities(known, model, decoded, fields),
    ]
    if model.amount:
        problems += check_currencies(source, known, model.amount, values_by_field(found.samples))
    flagged = model.decide(with_usual_profiles(model, decoded.batch)).flagged
    if kept and all(each.result != "failed" for each in problems):
        problems += check_flags(model, flagged, ENOUGH_ROWS)
    yield from problems
    if kept and not problems:
        share = flagged.mean()
        detail = f"all {len(model.inputs)} are in the messages; {share:.1%} would be flagged"
        yield Finding("features", "ok", detail)
    yield from card_keys(records, known, fields)
    if not known.card and (card := card_field(fields)):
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


def _none_is_chosen(types: Sequence[str | None], source: InputSettings) -> bool:
    chosen = (each is not None and _is_chosen(each, source) for each in types)
    return bool(source.events or source.skip_events) and not any(chosen)


def _is_chosen(event: str, source: InputSettings) -> bool:
    records = () if source.format == "json" else (event,)
    return outcome_of_event(event, source, records) is Action.SCORE


def _never_scored(
    records: Sequence[Message], types: Sequence[str | None], decoded: Decoded
) -> dict[str, list[Message]]:
    """The dead letters of each event type that has nothing else."""
    scored = {types[place] for place in decoded.kept.tolist()} if types else set()
    groups = defaultdict(list)
    for place, _ in decoded.refused:
        if (event := types[place]) is not None and event not in scored:
            groups[event].append(records[place])
    return dict(list(groups.items())[:MAX_LISTED])


def _other_events(
    source: InputSettings, model: Model, strangers: Mapping[str, Fields]
) -> Iterator[Finding]:
    """Skipping is suggested only for a type that does not have the features under any name."""
    others, known = [], InputFields(source, model)
    for event, all_fields in sorted(strangers.items()):
        fields = {name: values for name, values in all_fields.items() if values}
        lacking = [name for name in model.input_kinds if not known.path_among(name, fields)]
        moved = {name: path for name in lacking if (path := similar_field(name, fields))}
        chosen = _is_chosen(event, source)
        if 2 * (len(lacking) - len(moved)) > len(model.input_kinds):
            others += [] if chosen and source.events else [event]
        elif moved or not chosen:
            add = "correct input.event_field" if event == NO_TYPE else "add it to input.events"
            steps = [] if chosen else [add]
            steps += [f"under [input.fields] put {_mapping(moved)}"] if moved else []
            detail = f"the type {quoted(event)} looks like a transaction, but is never scored"
            fix = f"To score it, {' and '.join(steps)}. If not, add it to input.skip_events."
            yield Finding("events", "failed", detail, fix)
    if others:
        line = f"skip_events = {quoted([*source.skip_events, *others])}"
        detail = f"the types {quoted(others)} are neither scored nor skipped"
        yield Finding(
            "events", "warning", detail, f"If none is a payment, under [input] put {line}"
        )


def _mapping(paths: Mapping[str, str]) -> str:
    return ", ".join(f"{quoted(name)} = {quoted(path)}" for name, path in paths.items())


def _named_fields(known: InputFields, fields: Fields) -> Iterator[Finding]:
    named = [("id", known.id), ("time", known.time), ("card", known.card)]
    for setting, name in [*named, *(("show", name) for name in known.shown)]:
        if name and not known.path_among(name, fields):
            similar = similar_field(name, fields)
            fix = (
                f"Set input.{setting} to {quoted(similar)}." if similar else f"Set input.{setting}."
            )
            yield Finding("fields", "failed", f"no message has the {setting} field {name!r}", fix)


def _features(
    known: InputFields, model: Model, decoded: Decoded, fields: Fields
) -> Iterator[Finding]:
    paths = {name: known.path_among(name, fields) for name in model.input_kinds}
    unused = {name: values for name, values in fields.items() if name not in paths.values()}
    exported = [name for name, path in paths.items() if not path and measure_of(name)]
    if exported:
        detail = f"it takes profiles' features, such as {exported[0]!r}, for fields of the messages"
        fix = "Train on a full history with --card and --entity, and not on exported labels."
        yield Finding("features", "failed", detail, fix)
        return
    for place, feature in enumerate(model.features):
        if feature.derived or known.is_card(feature.name):
            continue
        live = feature.encode(decoded.batch.columns[feature.name])
        usual = model.history.typical[:, place]
        # The decoder also finds a field by its Avro alias.
        if paths[feature.name] or not np.isnan(live).all():
            is_amount = feature.name in (model.amount, model.money.original)
            yield from _against_history(feature, live, usual, is_amount)
        elif feature.name in decoded.absent or _is_usually_known(usual):
            mapping = _mapping({feature.name: similar_field(feature.name, unused) or "its.path"})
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
        if is_amount and ratio > 1:
            fix += " For cents, set input.minor_units = true, or input.amount_decimals = 2."
        elif is_amount:
            fix += " For cents in the history, train with --minor-units. For whole units in the"
            fix += " messages, set input.minor_units = false."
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
