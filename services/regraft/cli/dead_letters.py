"""`regraft dead-letters`."""

import logging

from regraft.cli.config_option import Config
from regraft.cli.printing import Json, print_json, printable
from regraft.durations import utc
from regraft.operations import dead_letters
from regraft.operations.rescoring import rescore
from regraft.settings import load_settings
from regraft.streaming.cluster import Cluster

MAX_REASONS = 20


def list_(*, sources: int = 3, json: Json = False, config: Config = None) -> None:
    """List the messages that still have no decision, by reason. Their content is not shown.

    Parameters
    ----------
    sources
        How many source offsets to give for each reason.
    """
    found = dead_letters.reasons(Cluster(load_settings(config)), sources)
    if json:
        print_json(found)
        return
    for each in found[:MAX_REASONS]:
        cut = f", {each.truncated:,} of them cut short" if each.truncated else ""
        print(f"{each.count:,} from {utc(each.first_at_ms)} to {utc(each.last_at_ms)}{cut}")
        print(f"  {printable(each.reason)}")
        print(f"  {', '.join(each.sources)}{', ...' if each.count > len(each.sources) else ''}")
    if rest := found[MAX_REASONS:]:
        print(f"{sum(each.count for each in rest):,} more, for reasons that --json lists")
    if not found:
        print("No dead letters wait.")


def replay(*, json: Json = False, config: Config = None) -> None:
    """Score the dead letters with the live model and these settings, each at most once.

    Nothing is written to the input topic. Those that fail again stay in the list.
    """
    # The scorer's warning would send the reader to the list, as the result below does.
    logging.getLogger("regraft.scorer").setLevel(logging.ERROR)
    outcome = rescore(Cluster(load_settings(config)))
    if json:
        print_json(outcome)
        return
    print(f"{outcome.decided:,} decided")
    others = {
        "skipped as other events": outcome.skipped,
        "refused again: `regraft dead-letters list` says why": outcome.failed,
        "cut short, and no longer in the input topic": outcome.gone,
    }
    for fate, count in others.items():
        if count:
            print(f"{count:,} {fate}")


def dismiss(*, config: Config = None) -> None:
    """Give up on all the dead letters that wait. They get no decision, and leave the list."""
    print(f"{dead_letters.dismiss(Cluster(load_settings(config))):,} dismissed")
