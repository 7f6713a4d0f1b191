import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness", "tests.support")
pytest_plugins = [
    "tests.support.fixtures",
    "tests.support.recogniser_fixtures",
    "tests.support.mqtt_fixtures",
    "tests.support.systemd_fixtures",
]

# A background job ignores these, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def _require_path(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def corpus():
    return _require_path("SPKSTREAM_TEST_CORPUS")


@pytest.fixture(scope="session")
def model():
    return _require_path("SPKSTREAM_TEST_MODEL")


@pytest.fixture(scope="session")
def segmentation_path():
    return _require_path("SPKSTREAM_TEST_SEGMENTATION")
