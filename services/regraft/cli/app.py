"""The table of commands. Each is imported only when it runs, which keeps `--help` quick."""

import atexit
import gc
import os
import signal
import sys

from cyclopts import App

from regraft.errors import RegraftError

GROUPS = {
    "model": "Show, compare, import, export, publish, approve and roll back models.",
    "labels": "Bring outcomes in from a file, or take labels out to one.",
    "chargebacks": "Join chargebacks to the decision log, and list matured losses.",
    "users": "Say who may use the console and its API.",
    "dead-letters": "List the messages that could not be scored, or score them again.",
}

COMMANDS = {
    "demo": ("demo:demo", "Run the whole loop on an embedded broker with simulated payments."),
    "simulate": ("simulate:simulate", "Make simulated payments, to try Regraft with no data."),
    "train": ("train:train", "Fit a first model to a labelled file."),
    "score": ("score:score", "Decide every transaction in a file."),
    "explain": ("explain:explain", "Say why a transaction was decided as it was."),
    "lookup": ("lookup:lookup", "List the logged decisions on one card."),
    "backtest": ("backtest:backtest", "Replay history through the whole loop."),
    "acquire": ("acquire:acquire", "List the missing values worth buying."),
    "acquire-merge": ("acquire_merge:merge", "Put bought values into their table."),
    "acquire-simulate": ("acquire:simulate", "Plot what each budget for missing values gains."),
    "init": ("init:init", "Propose a regraft.toml from a topic."),
    "doctor": ("doctor:doctor", "Check a set-up and name the fixes."),
    "status": ("status:status", "Report on a running system."),
    "run": ("run:run", "Run one part, or all five."),
    "replay": ("replay:replay", "Send a file to the input topic."),
    "model show": ("model_show:show", "Describe a model."),
    "model import": ("model_import:import_", "Make a model from a LightGBM or XGBoost file."),
    "model list": ("model_versions:list_", "List the published versions."),
    "model diff": ("model_versions:diff", "Say what differs between two versions."),
    "model export": ("model_versions:export", "Write a published version as a model file."),
    "model publish": ("model_versions:publish", "Make a model file the live model."),
    "model approve": ("model_versions:approve", "Publish a repair that waits for approval."),
    "model reject": ("model_versions:reject", "Drop a repair that waits for approval."),
    "model rollback": ("model_versions:rollback", "Go back to an earlier version."),
    "labels import": ("labels:import_", "Send a file of outcomes or chargebacks."),
    "labels export": ("labels:export", "Write the labelled transactions to a file."),
    "chargebacks import": ("chargebacks:import_", "Join a file of chargebacks to the log."),
    "chargebacks losses": ("chargebacks:losses", "List each window's matured loss and estimate."),
    "users add": ("users:add", "Add a person, or give one a new password."),
    "users token": ("users:token", "Make an API token for a machine."),
    "users list": ("users:list_", "List people and machines, with their roles."),
    "users remove": ("users:remove", "Remove a person or a machine."),
    "dead-letters list": ("dead_letters:list_", "List dead letters with their reasons."),
    "dead-letters replay": ("dead_letters:replay", "Score the dead letters again."),
    "dead-letters dismiss": ("dead_letters:dismiss", "Give up on the dead letters that wait."),
}


def build_app() -> App:
    app = App(name="regraft", help="A fraud model that knows its loss and repairs itself.")
    groups = {"": app} | {name: App(name=name, help=text) for name, text in GROUPS.items()}
    for name in GROUPS:
        app.command(groups[name])
    for words, (target, text) in COMMANDS.items():
        group, _, name = words.rpartition(" ")
        groups[group].command(f"regraft.cli.{target}", name=name, help=text)
    return app


def _loaded_app() -> App:
    """With the chosen command imported, and the garbage collector kept away from the libraries.

    They last as long as the process. Walking them would take a third of a short command's time.
    """
    gc.disable()
    app = build_app()
    app.parse_commands(sys.argv[1:])
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    return app


def main() -> None:
    try:
        try:
            _loaded_app()()
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # As with `| head`. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except RegraftError as error:
        sys.exit(f"regraft: {error}")
    except Exception as error:
        from confluent_kafka import KafkaException

        if not isinstance(error, KafkaException):
            raise
        sys.exit(f"regraft: Kafka: {error.args[0].str()}\n`regraft doctor` checks the set-up.")
