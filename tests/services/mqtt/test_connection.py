"""Logins and TLS, against a real broker."""

import asyncio
import ssl
import subprocess

import pytest

from harness.servers import PASSWORD, USER, Mosquitto
from harness.waiting import reserve_port
from spkstream.config.mqtt import MqttSettings
from spkstream.errors import SpkstreamError
from spkstream.services.mqtt.connection import check_broker

# As the usual guides do it: the CA certificate has no key usage extension.
CREATE_KEY = "openssl req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
OPENSSL_COMMANDS = [
    f"{CREATE_KEY} -x509 -subj /CN=authority -keyout ca.key -out ca.pem",
    f"{CREATE_KEY} -subj /CN=pi -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out pi.csr",
    "openssl x509 -req -in pi.csr -CA ca.pem -CAkey ca.key -copy_extensions copy -out pi.pem",
]


@pytest.fixture(scope="module")
def tls_settings(tmp_path_factory):
    """Valid settings for a broker that requires a login and a client certificate."""
    if not Mosquitto.installed():
        pytest.skip("needs mosquitto")
    directory = tmp_path_factory.mktemp("tls")
    for command in OPENSSL_COMMANDS:
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    (directory / "password").write_text(f"{PASSWORD}\n")
    tls_options = "certfile pi.pem\nkeyfile key.pem\ncafile ca.pem\nrequire_certificate true\n"
    with Mosquitto(directory, tls_options) as broker:
        yield {
            "url": f"mqtts://127.0.0.1:{broker.port}",
            "username": USER,
            "password_file": directory / "password",
            "ca_file": directory / "ca.pem",
            "certificate_file": directory / "pi.pem",
            "key_file": directory / "key.pem",
        }


def log_in(settings):
    return asyncio.run(check_broker(MqttSettings(**settings)))


def test_a_private_ca_is_accepted_with_the_default_flags_of_python_3_13(tls_settings, monkeypatch):
    create_default_context = ssl.create_default_context

    def create_strict_context(**options):
        context = create_default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict_context)
    assert log_in(tls_settings) == tls_settings["url"].removeprefix("mqtts://")


def test_each_failure_names_its_cause_and_not_the_password(tls_settings, tmp_path):
    url = tls_settings["url"]
    for override, expected in [
        ({"ca_file": None}, "not trusted"),
        ({"url": url.replace("127.0.0.1", "localhost")}, "not trusted.*mismatch"),
        ({"password_file": None, "password": "s3cret-typo"}, "refuses: not authorized"),
        ({"password_file": tmp_path / "missing"}, "Cannot read .*missing"),
        ({"ca_file": tls_settings["password_file"]}, "PEM"),
        ({"url": f"mqtts://127.0.0.1:{reserve_port()}"}, "Connection refused"),
    ]:
        with pytest.raises(SpkstreamError, match=expected) as error:
            log_in(tls_settings | override)
        assert "s3cret" not in str(error.value)
    with pytest.raises(SpkstreamError, match="requires mqtts://"):
        log_in({"url": url.replace("mqtts", "mqtt")})
