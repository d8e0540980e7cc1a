"""The demo's story. Each line is told when the services' own messages show that it is true."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from regraft.demo.books import Books
from regraft.demo.screen import Screen
from regraft.demo.shop import HISTORY_ROWS, LABEL_BUDGET
from regraft.demo.stage import Stage, staged
from regraft.errors import RegraftError
from regraft.offline.simulator import REGIONS, REVIEW_COST, Attack

CALM_DAYS, MOST_ATTACK_DAYS = 3, 20
RATE, ENCORE_RATE = 1200, 200
"""Payments a second, at most."""
ENCORE_DAYS = 6
FIRST_REGION, BURST = "two-features", 0.02
RISE = 1.5
RECOVERED = 0.85


def tell(screen: Screen, go_on: bool) -> None:
    """Raises RegraftError if the story does not happen. With `go_on`, it returns on Ctrl-C."""
    screen.title("Regraft", "The services are real. The payments and the attack are simulated.")
    screen.say("Starting", "A built-in Kafka cluster, and all five parts.")
    with staged() as stage:
        _introduce(stage, screen)
        with screen.live():
            _calm(stage, screen)
            _attack(stage, screen)
        _conclude(stage.books, screen)
        if go_on:
            screen.say("Your turn", "It all keeps running, more slowly. Ctrl-C stops it.")
            screen.link(stage.sign_in_link())
            with suppress(KeyboardInterrupt), screen.live():
                _encore(stage, screen)


def _introduce(stage: Stage, screen: Screen) -> None:
    screen.say(
        "Trained",
        f"A tree of {len(stage.books.frozen.tree.leaves)} leaves, on {HISTORY_ROWS:,} payments, "
        "with a profile of each card and merchant. "
        f"A flag costs {REVIEW_COST:g} to review, and missed fraud costs its amount. "
        f"Besides reviews, Regraft may buy labels for {LABEL_BUDGET:.0%} of payments.",
    )
    screen.say("Console", "A simulated operator answers. To join in, open this link:")
    screen.link(stage.sign_in_link())


def _calm(stage: Stage, screen: Screen) -> None:
    screen.say(
        "Calm",
        "Payments flow, with everyday fraud: stolen cards, compromised merchants, card testing.",
        "green",
    )
    for _ in range(CALM_DAYS):
        _play_day(stage, screen, None, RATE)
    stage.settle()
    line = f"From a few labels, Regraft puts its loss at {_calm_loss(stage.books):,.0f} a day."
    screen.say("Measured", line, "green")


def _attack(stage: Stage, screen: Screen) -> None:
    attack = _begin(FIRST_REGION, screen)
    untold = [
        _Beat("Asking", "yellow", _asking, "no labels were asked for about it"),
        _Beat("Estimate", "yellow", _rising, "the estimate of the loss did not rise"),
        _Beat("Recovered", "green", _recovered, "no repair stopped it"),
    ]
    for _ in range(MOST_ATTACK_DAYS):
        for _ in stage.play_day(attack, RATE):
            for beat in list(untold):
                if line := beat.line(stage.books):
                    screen.say(beat.heading, line, beat.colour)
                    untold.remove(beat)
            _report(stage.books, screen)
        stage.settle()
        if not untold and stage.books.saved > 0:
            return
    screen.show(stage.books)
    failure = untold[0].failure if untold else "the repairs saved no money"
    raise RegraftError(f"the demo failed: in {MOST_ATTACK_DAYS} days of attack, {failure}")


def _conclude(books: Books, screen: Screen) -> None:
    screen.show(books)
    frozen_loss = sum(day.frozen_loss for day in books.days)
    bought = books.requests.total() - books.requests["flagged"]
    screen.say(
        "Saved",
        f"{books.saved:,.0f} of the {frozen_loss:,.0f} that the frozen tree would have lost, for "
        f"{bought:,} labels besides reviews.",
        "green",
    )


def _encore(stage: Stage, screen: Screen) -> None:
    for name in itertools.islice(itertools.cycle(REGIONS), 1, None):
        screen.say("Calm", "The attack stops. Its rule should soon be withdrawn.", "green")
        for _ in range(ENCORE_DAYS):
            _play_day(stage, screen, None, ENCORE_RATE)
        attack = _begin(name, screen)
        for _ in range(ENCORE_DAYS):
            _play_day(stage, screen, attack, ENCORE_RATE)


def _begin(region: str, screen: Screen) -> Attack:
    line = f"A new kind of fraud begins, where {REGIONS[region]}. Nobody tells Regraft."
    screen.say("Attack", line, "red")
    return Attack(REGIONS[region], start=0, added=BURST)


def _play_day(stage: Stage, screen: Screen, attack: Attack | None, rate: float) -> None:
    for _ in stage.play_day(attack, rate):
        _report(stage.books, screen)


def _report(books: Books, screen: Screen) -> None:
    for version in books.news:
        if (change := version.change).kind != "refine":
            line = f"Version {version.version} is live. {change.summary} {change.evidence}"
            screen.say("Repair" if version.author == "updater" else "Command", line, "magenta")
    books.news.clear()
    for scheme in sorted(books.caught.keys() - books.told):
        screen.say("Profiles", f"{scheme.capitalize()}. A fraud of {books.caught[scheme]}.")
        books.told.add(scheme)
    screen.update(books)


class _Beat(NamedTuple):
    heading: str
    colour: str
    line: Callable[[Books], str | None]
    """What to say, once it is true."""
    failure: str


def _calm_loss(books: Books) -> float:
    calm = [day.report.loss.value for day in books.days if day.report and not day.attacked]
    return sum(calm) / len(calm)


def _asking(books: Books) -> str | None:
    attacked = {condition.feature for condition in REGIONS[FIRST_REGION].conditions}
    for case in books.drift.cases if books.drift else ():
        if case.belief > 0.5 and attacked & {each.feature for each in case.rule.conditions}:
            return (
                "A label shows fraud that the tree thought safe, so Regraft asks about payments "
                f"like it: {case.frauds} of {case.labels} are fraud."
            )
    return None


def _rising(books: Books) -> str | None:
    for day in books.days:
        if day.attacked and (report := day.report) and report.loss.value > RISE * _calm_loss(books):
            return (
                f"By the labels, day {day.number} has cost {report.loss.value:,.0f} so far (95%: "
                f"{report.loss.low:,.0f} to {report.loss.high:,.0f}). With no labels, the tree "
                f"would guess {report.expected_loss:,.0f}."
            )
    return None


def _recovered(books: Books) -> str | None:
    """The two days before this one, so that one lucky day does not end the story."""
    days = list(books.days)[-3:-1]
    if not all(day.attacked and day.planted_flagged >= RECOVERED * day.planted for day in days):
        return None
    flagged, planted = sum(day.planted_flagged for day in days), sum(day.planted for day in days)
    return f"The attack goes on, but {flagged} of its last {planted} frauds were flagged."
