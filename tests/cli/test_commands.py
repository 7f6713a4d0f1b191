import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from harness.daemon import list_turn_speakers
from spkstream import demo
from spkstream.cli import create_app


@pytest.mark.parametrize(
    "statement",
    ["from spkstream.cli import create_app; create_app()", "from spkstream import Subscriber"],
)
def test_help_and_subscribers_import_no_heavy_module(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "av", "pydantic", "rich", "onnxruntime"}.isdisjoint(loaded)


def test_every_command_is_documented():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    commands = []
    for name, command in get_command(create_app()).commands.items():
        commands += [f"{name} {key}" for key in getattr(command, "commands", ())] or [name]
    assert "speakers merge" in commands
    assert [command for command in commands if f"`{command}" not in page] == []


def test_the_demo_names_its_voices_and_leaves_the_home_alone(installation):
    assert list_turn_speakers(installation.run_json("demo", "--fast")) == [
        line.speaker for line in demo.SCRIPT
    ]
    assert not installation.home.path.exists()
    assert (
        sum(path.stat().st_size for path in demo.VOICES_DIRECTORY.parent.rglob("*.opus")) < 500_000
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("enroll", "Give a NAME"),
        ("enroll ada.wav", "The name comes first"),
        ("enroll Ada missing.wav", "Cannot read missing.wav"),
        ("enroll Guest", "reserved"),
        ("enroll Ada --room hall", "No daemon is running"),
        ("identify a.wav", "Nobody is enrolled"),
        ("run --input missing.wav", "Cannot read missing.wav"),
        ("run --input - --publish 5599", "An endpoint looks like"),
        ("speakers --config missing.toml remove Ada", "Cannot read missing.toml"),
        ("listen localhost", "An endpoint looks like"),
        ("model calibrate missing", "missing is not a"),
    ],
)
def test_a_mistake_names_its_cause(installation, arguments, cause):
    assert cause in installation.run_failing(*arguments.split())
