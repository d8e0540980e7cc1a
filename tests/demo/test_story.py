import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from regraft.demo import stage, story
from regraft.demo.screen import Screen
from regraft.errors import RegraftError
from regraft.settings import RepairSettings


def test_the_demo_tells_the_whole_story_when_piped_and_ignores_the_users_settings(tmp_path):
    (tmp_path / "regraft.toml").write_text("this is not TOML")
    command = [Path(sys.executable).with_name("regraft"), "demo", "--exit"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout + run.stderr
    told = re.findall(r"^([A-Z]\w+)  ", run.stdout, re.MULTILINE)
    assert told.index("Calm") < told.index("Attack") < told.index("Recovered") < told.index("Saved")
    assert {"Profiles", "Asking", "Estimate", "Repair"} <= set(told)
    assert re.search(r"http://127\.0\.0\.1:\d+/sign-in/link\?code=\S{30}", run.stdout)
    assert int(re.search(r"^Saved +([\d,]+)", run.stdout, re.MULTILINE)[1].replace(",", "")) > 3000
    assert "\x1b" not in run.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["regraft.toml"]


def test_the_demo_fails_and_claims_no_saving_if_nothing_is_repaired(monkeypatch):
    usual, off = stage._settings, {"repairs": RepairSettings(mode="off")}
    monkeypatch.setattr(stage, "_settings", lambda *given: usual(*given).model_copy(update=off))
    monkeypatch.setattr(story, "CALM_DAYS", 1)
    monkeypatch.setattr(story, "RATE", 1e6)
    monkeypatch.setattr(story, "MOST_ATTACK_DAYS", 3)
    console = Console(file=io.StringIO(), width=100)
    with pytest.raises(RegraftError, match="the demo failed"):
        story.tell(Screen(console), go_on=False)
    assert "Recovered" not in console.file.getvalue()
    assert "Saved against the frozen tree: 0 " in console.file.getvalue()
