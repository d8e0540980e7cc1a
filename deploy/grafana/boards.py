"""The dashboards. `make generate` writes them to dashboards/."""

from grafana_foundation_sdk.models.common import GraphDrawStyle
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.panels import Panel, board, graph, number, with_interval


def rate(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))"


def increase(metric: str, by: str = "", over: str = "$__range") -> str:
    return f"sum by ({by}) (increase({metric}[{over}]))"


def quantile(share: float, metric: str, by: str = "le", over: str = "$__rate_interval") -> str:
    return f"histogram_quantile({share}, sum by ({by}) (rate({metric}_bucket[{over}])))"


def estimate(metric: str, legend: str, window: str = "closed") -> dict[str, str]:
    bounds = {legend: "value", "low": "low", "high": "high"}
    return {
        name: f'max({metric}{{window="{window}",bound="{bound}"}})'
        for name, bound in bounds.items()
    }


LABEL_AGE = "time() - max(regraft_last_label_timestamp_seconds > 0)"
FLAGGED_SHARE = f"{rate('regraft_flagged_total')} / {rate('regraft_transactions_total')}"


def _drift_numbers() -> list[Panel]:
    return [
        number(
            "Loss alarm",
            "Whether labels show fraud that the live model lets through. Unknown after a day "
            "without labels.",
            f"max(regraft_loss_alarm) == 1 or (max(regraft_loss_alarm) and ({LABEL_AGE} < 86400))",
            steps=[(None, "gray"), (0, "green"), (1, "red")],
            words={0: "quiet", 1: "fraud is passing"},
        ),
        number(
            "Latest label",
            "Without labels, every loss on this page is the model's own guess.",
            LABEL_AGE,
            unit="dtdurations",
            steps=[(None, "text"), (6 * 3600, "orange"), (86400, "red")],
        ),
        number(
            "Open cases",
            "Suspected new patterns of fraud. The console describes each.",
            "max(regraft_open_cases)",
            steps=[(None, "text"), (1, "orange")],
        ),
        number(
            "Suspicious leaves",
            "Leaves whose labels disagree with their probabilities.",
            "max(regraft_suspicious_leaves)",
            steps=[(None, "text"), (1, "orange")],
        ),
        number(
            "Live version",
            "The oldest version that any scorer uses.",
            'min(regraft_model_version{part="scorer"})',
            unit="none",
        ),
        number(
            "Waiting for approval",
            "Repairs that go live only when a person approves them.",
            "max(regraft_versions_waiting)",
            steps=[(None, "text"), (1, "orange")],
        ),
    ]


def _money() -> list[Panel]:
    loss = graph(
        "Loss in each window",
        "Review costs plus missed fraud in the latest closed window, with a 95% interval. The "
        "label-free line is what the model believes, and cannot show fraud that it has never "
        "seen. The console also restates older windows as late labels come.",
        estimate("regraft_window_loss", "with labels")
        | {"label-free": 'max(regraft_window_expected_loss{window="closed"})'},
        span=16,
    )
    missed = graph(
        "Missed fraud in each window",
        "The part of the loss that is fraud that passed.",
        estimate("regraft_window_missed_fraud", "missed fraud"),
    )
    precision = graph(
        "Precision",
        "The share of flagged transactions that were fraud.",
        estimate("regraft_window_precision", "precision"),
        "percentunit",
    )
    recall = graph(
        "Recall",
        "The share of frauds that were flagged.",
        estimate("regraft_window_recall", "recall"),
        "percentunit",
    )
    flagged = graph(
        "Flagged", "The share of transactions flagged.", {"flagged": FLAGGED_SHARE}, "percentunit"
    )
    trailing = [
        graph(
            f"Loss in the last {period}",
            f"The windows of the last {period} as one. More labels stand behind it than behind "
            "one window, so its interval is tighter.",
            estimate("regraft_window_loss", "with labels", period),
            span=12,
        )
        for period in ("day", "week")
    ]
    return [*map(with_interval, (loss, missed, *trailing, precision, recall)), flagged]


def _chargebacks() -> list[Panel]:
    return [
        graph(
            "Matured loss",
            "The loss, as a fact, in the latest window whose chargebacks have all had time to "
            "come. `regraft chargebacks losses` lists every window beside its estimate.",
            {"matured loss": "max(regraft_matured_loss)"},
        ),
        graph(
            "Chargebacks",
            "Those joined to decisions in the log, and those whose decisions were not found.",
            {"{{state}}": "max by (state) (regraft_chargebacks)"},
        ),
        graph(
            "Age of chargebacks",
            "Both lines rise while the feed has stopped.",
            {
                "latest chargeback": "time() - max(regraft_last_chargeback_timestamp_seconds)",
                "latest matured window": "time() - max(regraft_matured_end_timestamp_seconds)",
            },
            "dtdurations",
        ),
    ]


def _suspicions() -> list[Panel]:
    return [
        graph(
            "Evidence",
            "For the most suspicious leaves and the likeliest cases, by rank. 1 is significant "
            "for a leaf and certain for a case.",
            {
                "leaf, rank {{rank}}": "max by (rank) (regraft_suspicious_leaf_evidence)",
                "case, rank {{rank}}": "max by (rank) (regraft_case_belief)",
            },
            span=6,
        ),
        graph(
            "Which leaves",
            "The ids of the most suspicious leaves. The console's model page draws them.",
            {"rank {{rank}}": "max by (rank) (regraft_suspicious_leaf_id)"},
            "none",
            span=6,
        ).draw_style(GraphDrawStyle.POINTS),
        graph(
            "Shifted traffic",
            "The share of traffic that changed leaf or bin, against what is usual at this time of "
            "the week. A shift alone does not mean that money is lost.",
            {
                "all leaves": "max(regraft_leaf_shift)",
                "{{feature}}": "max by (feature) (regraft_feature_shift)",
            },
            "percentunit",
            span=6,
        ),
        graph(
            "Model versions",
            "The live version in each part, and the versions published in the last hour.",
            {
                "{{part}}": "min by (part) (regraft_model_version)",
                "published": increase('regraft_versions_total{status="live"}', over="1h"),
            },
            "none",
            span=6,
        ),
    ]


def _queue_numbers() -> list[Panel]:
    return [
        number(
            "Waiting",
            "Requests that nobody holds.",
            'sum(regraft_queue_requests{state="waiting"})',
        ),
        number(
            "Leased",
            "Requests that an operator holds.",
            'sum(regraft_queue_requests{state="leased"})',
        ),
        number(
            "Oldest request",
            "How long the oldest open request has waited.",
            "max(regraft_queue_oldest_seconds)",
            unit="dtdurations",
        ),
        number("Answered", "In the console, in this period.", increase("regraft_labels_total")),
        number(
            "Dropped",
            "Expired, or pushed out of a full queue, in this period.",
            increase("regraft_queue_dropped_total"),
            steps=[(None, "text"), (1, "orange")],
        ),
        number(
            "Budget saved",
            "Labels that the monitor holds back to spend on a suspicion.",
            "max(regraft_labels_saved)",
        ),
    ]


def _queue_graphs() -> list[Panel]:
    return [
        graph(
            "Open requests",
            "If this only grows, lower labels.budget or add operators.",
            {"{{state}}": "sum by (state) (regraft_queue_requests)"},
        ),
        graph(
            "Requests a minute",
            "Flagged transactions are outside the label budget.",
            {"{{reason}}": f"60 * {rate('regraft_label_requests_total', 'reason')}"},
        ),
        graph(
            "Answers a minute",
            "Given through the console and its API.",
            {"{{verdict}}": f"60 * {rate('regraft_labels_total', 'verdict')}"},
        ),
        graph(
            "Time to an answer",
            "Over the last hour. Slow answers delay every repair.",
            {
                "median": quantile(0.5, "regraft_queue_answer_seconds", over="1h"),
                "90%": quantile(0.9, "regraft_queue_answer_seconds", over="1h"),
            },
            "s",
        ),
        graph(
            "Labels in each window",
            "Answered requests within the budget. Fewer labels give a wider interval.",
            {"{{window}}": 'max by (window) (regraft_window_labels{window=~"open|closed"})'},
        ),
        graph(
            "Sign-ins",
            "In the last hour.",
            {"{{outcome}}": increase("regraft_sign_ins_total", "outcome", "1h")},
        ),
    ]


def _health_numbers() -> list[Panel]:
    faults = {
        "Dead letters": ("regraft_dead_letters_total", "Messages that could not be scored"),
        "Deleted unread": ("regraft_offset_gap_messages_total", "Messages that aged out unread"),
    }
    alive = "time() - regraft_heartbeat_timestamp_seconds < 120"
    return [
        number(
            "Parts running",
            "Of scorer, monitor, updater, console and recorder.",
            f"count(count by (part) ({alive}))",
            steps=[(None, "red"), (5, "green")],
        ),
        number(
            "Concerns",
            "What `regraft status` and the console ask a person to act on.",
            "sum(max by (name, subject) (regraft_concern))",
            steps=[(None, "green"), (1, "red")],
        ),
        number(
            "Transactions", "Decided by all scorers.", rate("regraft_transactions_total"), "cps"
        ),
        number(
            "Lag", "Messages that wait for a scorer.", 'sum(regraft_lag_messages{part="scorer"})'
        ),
        *(
            number(
                title,
                f"{text}, in this period.",
                increase(metric),
                steps=[(None, "text"), (1, "red")],
            )
            for title, (metric, text) in faults.items()
        ),
    ]


def _flow() -> list[Panel]:
    return [
        graph(
            "Input",
            "What became of the input messages.",
            {
                "decided": rate("regraft_transactions_total"),
                "dead letters": rate("regraft_dead_letters_total"),
                "skipped": rate("regraft_skipped_messages_total"),
            },
            "cps",
        ),
        graph(
            "From message to decision",
            "For the oldest message of each batch, from its Kafka timestamp to the commit.",
            {
                "median": quantile(0.5, "regraft_end_to_end_seconds"),
                "99%": quantile(0.99, "regraft_end_to_end_seconds"),
            },
            "s",
        ),
        graph(
            "Lag",
            "Messages that each part has yet to read.",
            {"{{part}}": "sum by (part) (regraft_lag_messages)"},
        ),
        graph(
            "Time for a batch",
            "The 99th percentile, from reading to the commit.",
            {"{{part}}": quantile(0.99, "regraft_batch_seconds", "le, part")},
            "s",
            span=6,
        ),
    ]


def _strain() -> list[Panel]:
    return [
        graph(
            "Interruptions",
            "In the last five minutes. An abandoned batch is read again, so nothing is lost.",
            {
                "abandoned batches": increase("regraft_aborted_batches_total", over="5m"),
                "waits for the registry": increase("regraft_registry_pauses_total", over="5m"),
            },
            span=6,
        ),
        graph(
            "CPU",
            "The share of one core. Add a scorer when one stays near 100%.",
            {"{{instance}}": rate("process_cpu_seconds_total", "instance")},
            "percentunit",
            span=6,
        ),
        graph(
            "Memory",
            "Resident memory of each process.",
            {"{{instance}}": "max by (instance) (process_resident_memory_bytes)"},
            "bytes",
            span=6,
        ),
        graph(
            "Decision log",
            "How far the log is behind the decisions. A few seconds is usual.",
            {"behind": "time() - max(regraft_log_complete_until_timestamp_seconds > 0)"},
            "s",
            span=24,
        ),
    ]


def dashboards() -> dict[str, Dashboard]:
    contents = {
        "drift": ("drift and money", _drift_numbers() + _money() + _chargebacks() + _suspicions()),
        "queue": ("label queue", _queue_numbers() + _queue_graphs()),
        "health": ("service health", _health_numbers() + _flow() + _strain()),
    }
    return {name: board(name, *content) for name, content in contents.items()}
