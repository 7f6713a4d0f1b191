import shutil
import subprocess
from pathlib import Path

import pytest

UNITS = Path(__file__).parents[2] / "systemd"
pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


def run_systemd_analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("kind", ["user", "system"])
def test_systemd_accepts_the_unit(kind, tmp_path):
    lines = (UNITS / kind / "spkstream.service").read_text().splitlines()
    unit = tmp_path / "spkstream.service"  # with a program that exists here
    unit.write_text("\n".join("ExecStart=true" if "ExecStart=" in line else line for line in lines))
    result = run_systemd_analyze("verify", "--recursive-errors=no", unit)
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stderr


def test_the_system_unit_has_an_exposure_of_at_most_2():
    unit = UNITS / "system/spkstream.service"
    result = run_systemd_analyze("security", "--offline=true", "--threshold=20", unit)
    assert result.returncode == 0, result.stdout
