"""Real servers on loopback, which a test can kill, freeze and start again."""

import json
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from harness.waiting import reserve_port, wait_until

USER, PASSWORD = "viewer", "s3cret#a@b!"


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def make_certificate(directory):
    """Self-signed, for 127.0.0.1, with key.pem beside it."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    command += " -subj /CN=pi -addext subjectAltName=IP:127.0.0.1"
    command += " -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / "certificate.pem"


class Server:
    program = None

    def __init__(self, directory):
        self.directory, self.port, self.process = directory, reserve_port(), None
        self.arguments = []

    @classmethod
    def installed(cls):
        return shutil.which(cls.program) or shutil.which(cls.program, path="/usr/sbin")

    def start(self):
        with (self.directory / f"{self.program}.log").open("ab") as log:
            command = [self.installed(), *self.arguments]
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        wait_until(lambda: accepts(self.port), self.program)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Mediamtx(Server):
    program = "mediamtx"

    def __init__(self, directory):
        super().__init__(directory)
        self.tls_port, self.certificate = reserve_port(), make_certificate(directory)
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspsAddress": f"127.0.0.1:{self.tls_port}",
            "rtspEncryption": "optional",
            "rtspServerKey": "key.pem",
            "rtspServerCert": "certificate.pem",
            "rtspTransports": ["tcp"],
            "authInternalUsers": users,
            "paths": {"all_others": {}},
        }
        (directory / "mediamtx.yml").write_text(json.dumps(settings))


class Mosquitto(Server):
    """Requires a login, and has no persistence across restarts."""

    program = "mosquitto"

    def __init__(self, directory, more=""):
        super().__init__(directory)
        subprocess.run(
            ["mosquitto_passwd", "-c", "-b", directory / "logins", USER, PASSWORD], check=True
        )
        (directory / "mosquitto.conf").write_text(
            # Started by root, it would otherwise become a user who cannot read this directory.
            f"user root\npassword_file logins\nlistener {self.port} 127.0.0.1\n{more}"
        )
        self.arguments = ["-c", "mosquitto.conf"]
        self.section = (
            f'[mqtt]\nurl = "mqtt://127.0.0.1:{self.port}"\n'
            f'username = "{USER}"\npassword = "{PASSWORD}"\n'
        )

    def retained(self):
        """Return the retained payloads by topic."""
        with Watcher(self) as watcher:
            return {
                message.topic: message.payload.decode()
                for message in watcher.seen
                if message.retain
            }


class Watcher:
    """A subscriber to everything, which reconnects."""

    def __init__(self, broker):
        self.seen, self._cursor = [], 0
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(USER, PASSWORD)
        client.reconnect_delay_set(1, 1)
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_subscribe = lambda *_: client.publish("watcher", str(id(self)))
        client.on_message = lambda _, __, message: self.seen.append(message)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        self.wait_for("watcher", id(self))
        self._cursor = 0

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(60)

    def payloads(self, topic):
        return [_decode(message.payload) for message in list(self.seen) if message.topic == topic]

    def skip(self):
        self._cursor = len(self.seen)

    def wait_for(self, topic, payload=..., **fields):
        """Return the next matching payload after the one that the previous call returned."""

        def find_next():
            while self._cursor < len(self.seen):
                message, self._cursor = self.seen[self._cursor], self._cursor + 1
                if message.topic == topic and _matches(_decode(message.payload), payload, fields):
                    return message

        return _decode(wait_until(find_next, f"{topic} {payload} {fields}").payload)

    def wait_until_latest(self, topic, payload=..., **fields):
        def is_latest():
            return any(_matches(last, payload, fields) for last in self.payloads(topic)[-1:])

        try:
            wait_until(is_latest, f"{topic} to be {payload} {fields}")
        except TimeoutError as error:
            error.add_note(f"so far: {self.payloads(topic)}")
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


def _decode(payload):
    try:
        return json.loads(payload)
    except ValueError:
        return payload.decode()


def _matches(value, payload, fields):
    if fields:
        return isinstance(value, dict) and fields.items() <= value.items()
    return payload in (..., value)
