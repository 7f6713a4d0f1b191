"""Installations are enrolled once per session, and each test gets a copy."""

import ctypes.util
import shutil
from contextlib import closing

import pytest

from harness.audio import ENROLMENT_RECORDING, MEMBERS, read_corpus_audio, read_demo_voice
from harness.installation import Installation
from harness.microphone import VirtualMicrophone


@pytest.fixture
def installation(tmp_path):
    """No voices and no model."""
    with Installation(tmp_path) as installation:
        yield installation


@pytest.fixture(scope="session")
def _synthetic_installation(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("synthetic"))
    installation.enrol({name: read_demo_voice(name) for name in MEMBERS})
    return installation


@pytest.fixture
def synthetic_installation(_synthetic_installation, tmp_path):
    """The demo's Ada and Ben and no model, for tests that do not check accuracy."""
    with _synthetic_installation.copy_to(tmp_path) as installation:
        yield installation


@pytest.fixture(scope="session")
def _corpus_installation(corpus, model, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("corpus"), model)
    installation.enrol(
        {
            name: read_corpus_audio(corpus, reader, ENROLMENT_RECORDING, 20)
            for name, reader in MEMBERS.items()
        }
    )
    return installation


@pytest.fixture
def corpus_installation(_corpus_installation, tmp_path):
    """Ada and Ben from the corpus, with the test model. See `make_conversation`."""
    with _corpus_installation.copy_to(tmp_path) as installation:
        yield installation


@pytest.fixture
def microphone():
    if not (shutil.which("pulseaudio") and ctypes.util.find_library("portaudio")):
        pytest.skip("needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    with closing(VirtualMicrophone()) as microphone:
        microphone.start()
        yield microphone
