import re
from pathlib import Path

import pytest

from spkstream.config.loading import VARIABLES, load_config
from spkstream.config.section import Section
from spkstream.config.settings import Config
from spkstream.errors import SpkstreamError

PROJECT = Path(__file__).parents[2]
EXAMPLE = PROJECT / "config/config.example.toml"


@pytest.fixture
def load(tmp_path, monkeypatch):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)

    def load(text, flags=None, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.toml", flags)

    return load


def test_the_example_changes_no_default(load):
    assert load(EXAMPLE.read_text()).model_dump() == Config().model_dump()


def test_the_example_loads_with_every_line_turned_on(load):
    config = load(re.sub(r"^#(?=[\w\[])", "", EXAMPLE.read_text(), flags=re.MULTILINE))
    assert config.rooms["kitchen"].input == "mic:USB Audio"


@pytest.mark.parametrize("page", [EXAMPLE, PROJECT / "docs/configuration.md"], ids=lambda p: p.name)
def test_every_key_is_described(page):
    keys = {key for section in Section.__subclasses__() for key in section.model_fields}
    assert keys - set(re.findall(r"\w+", page.read_text())) == set()


def test_a_flag_outranks_a_variable_which_outranks_the_file(load, monkeypatch):
    text = '[recognition]\nmodel = "file"\nscorers = ["nmd-dot"]\nadapt = false'
    assert load(text).recognition.model == "file"
    monkeypatch.setenv("SPKSTREAM_MODEL", "variable")
    monkeypatch.setenv("SPKSTREAM_SCORERS", "similarity, nmd-sum")
    assert load(text).recognition.model == "variable"
    chosen = load(text, {"recognition.model": "flag"}).recognition
    assert (chosen.model, chosen.scorers, chosen.adapt) == (
        "flag",
        ("similarity", "nmd-sum"),
        False,
    )


def test_a_file_from_notepad_reads_the_same(load):
    text = '[rooms.hall]\ninput = "mic:Küche"\n'
    assert load(text.replace("\n", "\r\n"), encoding="utf-8-sig") == load(text)
    assert load(text, encoding="utf-16") == load(text, encoding="cp1252") == load(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[rooms.hall]\nimput = "mic"', r"rooms\.hall\.imput \(did you mean input"),
        ("[ZeroMQ]", r"unknown key ZeroMQ \(did you mean zeromq"),
        ("[rooms.Kitchen]", r"rooms\.Kitchen: a room's name is"),
        ('[rooms]\nhall = "mic"', r"rooms\.hall must be a section"),
        ("[presence]\nfade_s = -1", r"presence\.fade_s: .*greater than 0"),
        ("[rooms.hall]\ninput = mic", 'line 2.*input = "mic"'),
        ('home = "C:\\Users"', "line 1.*single quotes"),
        ("[presence]\n[presence]", "line 2.*one heading"),
        ('[presence]\nhome = "x"', "presence.home .it belongs at the top"),
        ("[presence]\nfade_s = true", "fade_s: give a number"),
        ('home = ""', "home: give the path"),
        ('home = "$NO_SUCH_VARIABLE/x"', "unknown user or variable"),
        ('[rooms.a]\ninput = "-"\n[rooms.b]\ninput = "-"', "only one room"),
        pytest.param("a = " + "[" * 4000, "nested too deeply", id="deep"),
        pytest.param("a." * 4000, "a line of over", id="long"),
        pytest.param("".join(f"[rooms.r{n}]\n" for n in range(257)), "at most 256", id="rooms"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(SpkstreamError, match=cause):
        load(text)


def test_a_password_appears_in_no_error_or_repr(load):
    url = '"rtsp://me:secret@camera"'
    assert "secret" not in repr(load(f"[rooms.hall]\ninput = {url}"))
    with pytest.raises(SpkstreamError) as error:
        load(f"[rooms.hall]\ninput = [{url}]\nurl = {url}")
    assert "secret" not in str(error.value)
