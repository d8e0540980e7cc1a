"""What the README and the docs show is run, on smaller files, or else at least parsed."""

import importlib.util
import io
import re
import shlex
import socket
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import httpx2
import polars as pl
import pytest

from regraft.cli.app import COMMANDS, GROUPS, build_app
from regraft.metrics import PARTS
from regraft.settings import Settings, load_settings
from tests.support.kafka import deployment, fresh_settings, wait_for
from tests.support.manual import PAGES, ROOT, Reader, anchors, blocks, prose, shell_environment
from tests.support.programs import program

# These need Docker or a secured cluster, or are long and have tests of their own.
ONLY_PARSED = re.compile(
    r"^(make |docker |python -m |regraft demo|acls=|export \w+SASL)", re.MULTILINE
)
NEEDS_KAFKA = re.compile(
    r"regraft (run|replay|labels|chargebacks|dead-letters|model publish)|curl "
)
SMALLER = {
    r"^(regraft simulate (?!.*--rows).*)": r"\1 --rows 8000",
    r"--rows 30000": "--rows 3000",
    r"--rows 60000": "--rows 8000",
    r"30_000": "4_000",
    r"--seeds 3": "--seeds 2",
    r"range\(3\)": "range(2)",
    r"--speed \d+x --label-delay \w+": "--speed max",
}

each_page = pytest.mark.parametrize("page", PAGES)


def runnable(page, on_kafka):
    return [
        block
        for block in blocks(page, "sh", "python")
        if not ONLY_PARSED.search(block.text) and bool(NEEDS_KAFKA.search(block.text)) == on_kafka
    ]


def shown(page):
    """Every line of a shell block, and every span of code in the prose."""
    lines = [line for block in blocks(page, "sh", "text") for line in block.lines()]
    return lines, [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(PAGES[page]))]


def look_values_up():
    pl.read_csv("buy.csv").with_columns(value=pl.lit(30)).write_csv("bought.csv")


def write_adult():
    rows = [
        f"{20 + row % 50}, " + f"kind-{row % 3}, " * 13 + (">50K" if row % 50 > 35 else "<=50K")
        for row in range(400)
    ]
    Path("adult.data").write_text("\n".join(rows))
    Path("adult.test").write_text("|1x3 Cross validator\n" + ".\n".join(rows) + ".\n")


def write_outcomes():
    live = pl.read_parquet("live.parquet")
    live.filter(label=1).select(payment_id="id").write_csv("chargebacks.csv")
    live.select("id", outcome="label").write_csv("reviews.csv")


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "schemas").symlink_to(ROOT / "schemas")
    return Reader(
        monkeypatch,
        swaps=dict(SMALLER),
        before={
            "regraft acquire-merge": look_values_up,
            "regraft train adult.data": write_adult,
            "regraft labels import": write_outcomes,
            "regraft chargebacks import": write_outcomes,
            "regraft users add": lambda: monkeypatch.setattr(
                "sys.stdin", io.StringIO("a long enough password\n")
            ),
        },
    )


@each_page
def test_relative_links_lead_to_a_file_and_its_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(PAGES[page])):
        name, _, anchor = link.partition("#")
        target = PAGES[page].parent / name if name else PAGES[page]
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\(docs/([\w-]+\.md)", prose(PAGES["README.md"]))
    assert PAGES.keys() - linked == {"README.md"}


@each_page
def test_shell_blocks_parse_and_so_do_their_regraft_commands(page):
    for block in blocks(page, "sh"):
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for line in shown(page)[0]:
        if match := re.match(r"(?:docker compose exec \w+ )?regraft (.*)", line):
            build_app().parse_args(shlex.split(match[1]), exit_on_error=False)


@each_page
def test_commands_targets_and_modules_that_are_named_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    lines, spans = shown(page)
    for text in lines + spans:
        if match := re.match(r"make ([\w-]+)", text):
            assert match[1] in targets
        elif match := re.match(r"\S*python -m ([\w.]+)", text):
            module = importlib.util.find_spec(match[1])
            assert module, text
            compile(Path(module.origin).read_text(), module.origin, "exec")
        elif match := re.match(r"regraft ([a-z][\w-]*)( [a-z]+)?", text):
            assert match[1] + (match[2] or "") in COMMANDS | GROUPS or match[1] in COMMANDS, text


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_settings_files_are_accepted(page):
    for block in blocks(page, "toml"):
        assert Settings.model_validate(tomllib.loads(block.text)) != Settings()


def test_the_variables_for_a_secured_cluster_are_accepted(reader, monkeypatch):
    (block,) = [block for block in blocks("operations.md", "sh") if "SASL" in block.text]
    for line in block.lines():
        monkeypatch.setenv(*shlex.split(line)[1].split("=", 1))
    assert load_settings().kafka.client["security.protocol"].get_secret_value() == "SASL_SSL"


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page, on_kafka=False)])
def test_what_needs_no_kafka_runs_in_an_empty_folder(page, reader):
    for block in runnable(page, on_kafka=False):
        reader.follow(block)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    try:
        return httpx2.get(url).is_success
    except httpx2.TransportError:
        return False


@pytest.fixture
def operator(reader, brokers, registry_url, monkeypatch):
    """A reader with a deployment of their own, whose first `regraft run` goes on to the end."""
    program("curl")
    settings, port = fresh_settings(brokers), free_port()
    with deployment(settings), ExitStack() as stack:
        variables = {
            "KAFKA__BROKERS": brokers,
            "KAFKA__PREFIX": settings.kafka.prefix,
            "INPUT__TOPIC": settings.input.topic,
            "REGISTRY__URL": registry_url,
            "CONSOLE__PORT": port,
        } | {f"HEALTH__{part.upper()}": 0 for part in PARTS}
        for name, value in variables.items():
            monkeypatch.setenv(f"REGRAFT_{name}", str(value))
        health = f"http://127.0.0.1:{port}/health"

        def run():
            if not answers(health):
                parts = subprocess.Popen(["regraft", "run"], env=shell_environment())
                stack.enter_context(parts)
                stack.callback(parts.terminate)
                wait_for(lambda: parts.poll() is not None or answers(health), timeout_s=180)
                assert parts.poll() is None

        reader.instead = {"regraft run": run, "regraft run console": run}
        reader.swaps |= {
            "localhost:9092": brokers,
            "http://localhost:8081": registry_url,
            "127.0.0.1:8080": f"127.0.0.1:{port}",
            "--topic payments": f"--topic {settings.input.topic}",
            "curl ": "curl --fail ",
        }
        yield reader


def test_the_trial_runs_and_then_all_else_that_needs_kafka(operator):
    # The page on buying values goes on from the price list that its first block writes.
    steps = runnable("acquire.md", on_kafka=False)[:1]
    for page in sorted(PAGES, key=lambda page: page != "kafka.md"):
        steps += runnable(page, on_kafka=True)
    for block in steps:
        operator.follow(block)
    assert pl.read_parquet("labels.parquet")["label"].n_unique() == 2
