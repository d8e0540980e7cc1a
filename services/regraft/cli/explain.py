"""`regraft explain`."""

from pathlib import Path

from regraft.cli.config_option import Config
from regraft.cli.model_option import noting_cold_profiles, open_model
from regraft.cli.money_options import AS_TRAINED, MoneyArguments
from regraft.cli.printing import Json, print_json, print_lines
from regraft.errors import RegraftError
from regraft.offline.scoring import explain_row


def explain(
    file: Path | None = None,
    *,
    model: str | None = None,
    id: str | None = None,
    row: int | None = None,
    id_column: str | None = None,
    amounts: MoneyArguments = AS_TRAINED,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Say why a transaction was decided as it was.

    Parameters
    ----------
    file
        Transactions, with the model's features among their columns. With no file, `--id` is looked
        up in the decision log.
    model
        A model file, or a published version's number. For a logged decision, by default the
        version that made it.
    id
        The transaction's id.
    row
        Or its row, counting from 0. In the log, which of several decisions on one id.
    id_column
        The id column. By default the one given at training.
    """
    if file is None:
        if id is None or id_column or amounts != AS_TRAINED:
            raise RegraftError("give a file and --model, or only the --id of a live decision")
        from regraft.cli.explain_logged import explain_live  # It brings in Kafka's client.

        explain_live(id, row, model, as_json, config)
        return
    if model is None:
        raise RegraftError("a file needs --model: a model file, or a published version's number")
    opened = noting_cold_profiles(open_model(model, config))
    explanation = explain_row(opened, file, row, id, id_column, amounts.money)
    if as_json:
        print_json(explanation)
    else:
        print_lines(explanation.lines())
