"""Brokers, subscribers, and an installation that a module's tests share to save start-up time."""

import pytest

from harness.servers import Mosquitto, Watcher


@pytest.fixture(scope="module")
def module_installation(_corpus_installation, tmp_path_factory):
    """`corpus_installation`, with module scope."""
    with _corpus_installation.copy_to(tmp_path_factory.mktemp("installation")) as installation:
        yield installation


def _create_broker(directory):
    if not Mosquitto.installed():
        pytest.skip("needs mosquitto")
    return Mosquitto(directory)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with _create_broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture(scope="module")
def _watcher(broker):
    with Watcher(broker) as watcher:
        yield watcher


@pytest.fixture
def watcher(_watcher):
    """A subscriber to `broker`. Its `wait_for` skips the messages of earlier tests."""
    _watcher.skip()
    return _watcher


@pytest.fixture
def isolated_broker(tmp_path_factory):
    """A broker for one test, with no retained messages."""
    with _create_broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def isolated_watcher(isolated_broker):
    with Watcher(isolated_broker) as watcher:
        yield watcher
