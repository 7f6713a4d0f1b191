"""The checks of `spkstream doctor`. They query a running daemon, which holds the devices."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from spkstream.config.rooms import RoomSettings
from spkstream.config.secrets import read_secret
from spkstream.config.settings import Config
from spkstream.doctor import capacity
from spkstream.errors import SpkstreamError
from spkstream.progress import ProgressCallback
from spkstream.protocol.control_client import NoDaemonError, send_request
from spkstream.protocol.curve import CurveKey
from spkstream.runtime.network import describe_os_error
from spkstream.services.mqtt.connection import check_broker
from spkstream.services.web import link, listener
from spkstream.services.wyoming.upstream import check_upstream
from spkstream.services.zeromq import Publisher
from spkstream.sources.devices import format_input, list_microphones
from spkstream.sources.level import measure_level
from spkstream.sources.registry import parse_scheme
from spkstream.voices import mutes
from spkstream.voices.actions import VOICE_ACTIONS, VoiceActions
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.models import NO_MODEL, NO_MODEL_HINT

Severity = Literal["ok", "warning", "fault"]
ProgressDisplay = Callable[[], AbstractContextManager[ProgressCallback]]
Findings = Iterator[tuple[Severity, str]]


class CheckResult(NamedTuple):
    check: str
    verdict: Severity
    text: str


class Doctor:
    def __init__(self, config: Config, duration_s: float, show_progress: ProgressDisplay) -> None:
        self._config, self._duration_s, self._show_progress = config, duration_s, show_progress
        self._loader = RecogniserLoader(config)
        self._room_statuses: dict[str, dict[str, Any]] = {}
        """Each room's status, if a daemon runs."""

    def run_checks(self, only_input: RoomSettings | None = None) -> Iterator[CheckResult]:
        """Run every check, even after a failure; or check only the level of `only_input`."""
        checks: Iterable[tuple[str, Callable[[], Findings]]] = self._list_checks()
        if only_input:
            checks = [("input", partial(self._check_input, only_input))]
        for name, check in checks:
            try:
                for verdict, text in check():
                    yield CheckResult(name, verdict, text)
            except (SpkstreamError, OSError) as error:
                yield CheckResult(name, "fault", str(error))

    def _list_checks(self) -> Iterator[tuple[str, Callable[[], Findings]]]:
        yield "daemon", self._check_daemon
        yield "microphones", self._check_microphones
        for name, status in self._room_statuses.items():
            yield f"room {name}", partial(_check_running_room, status)
        for name, settings in () if self._room_statuses else self._config.rooms.items():
            yield f"room {name}", partial(self._check_room, name, settings)
        yield "model", self._check_model
        yield "voices", self._check_voices
        yield "zeromq", self._check_zeromq
        yield "page", self._check_page
        if self._config.mqtt.url:
            yield "broker", self._check_broker
        if self._config.wyoming.upstream or any(room.proxy for room in self._config.rooms.values()):
            yield "wyoming", self._check_wyoming
        yield "capacity", self._check_capacity

    def _run_action(self, action: str) -> Any:
        with self._show_progress() as report:
            if self._room_statuses:
                return send_request(self._loader.home.control_socket, action, {}, report)
            return VOICE_ACTIONS[action].method(VoiceActions(self._loader, report))

    def _check_daemon(self) -> Findings:
        home = self._loader.home
        with suppress(NoDaemonError):
            self._room_statuses = {
                room["room"]: room for room in send_request(home.control_socket, "status", {})
            }
            yield "ok", f"Running on {home.path}."
            return
        existing_path = next(path for path in (home.path, *home.path.parents) if path.exists())
        if not (existing_path.is_dir() and os.access(existing_path, os.W_OK)):
            yield (
                "fault",
                f"Cannot write in {home.path}. Fix its permissions, or set SPKSTREAM_HOME.",
            )
        else:
            yield "ok", f"Not running. `spkstream run` starts it, on {home.path}."

    def _check_microphones(self) -> Findings:
        is_needed = any(parse_scheme(room.input) == "mic" for room in self._config.rooms.values())
        try:
            devices = list_microphones()
        except SpkstreamError as error:
            yield (
                "fault" if is_needed else "ok",
                f"{error}{'' if is_needed else ' (No room needs it.)'}",
            )
            return
        for device in devices:
            default = ", the default" if device.default else ""
            yield "ok", f"{format_input(device, devices)} ({device.channels} channels{default})"
        if not devices and is_needed and not self._room_statuses:
            yield "fault", "None is free. Plug one in, and be in the group `audio`."
        elif not devices:
            yield "ok", "PortAudio works, and lists none that is free."

    def _check_room(self, name: str, settings: RoomSettings) -> Findings:
        if mutes.is_muted(self._loader.home, name):
            yield _describe_muted_room(name)
        elif parse_scheme(settings.input) == "-":
            yield "ok", "It reads standard input, which cannot be tried from here."
        elif parse_scheme(settings.input) == "proxy":
            yield "ok", "It hears only the commands that pass through its proxy."
        else:
            yield from self._check_input(settings)

    def _check_input(self, settings: RoomSettings) -> Findings:
        with self._show_progress() as report:
            level = asyncio.run(measure_level(settings, self._duration_s, report))
        yield "warning" if level.warning else "ok", str(level)

    def _check_model(self) -> Findings:
        model = self._run_action("model")
        if model["path"] is None and model["model"] != NO_MODEL:
            yield "warning", f"It is not downloaded. {NO_MODEL_HINT}"
        elif model["path"] and not model["calibrated"]:
            yield "warning", "It runs on cautious settings until `spkstream model calibrate`."
        else:
            yield "ok", f"{model['model']}, with the scorers {', '.join(model['scorers'])}."

    def _check_voices(self) -> Findings:
        people = self._run_action("check_voices")
        if not people:
            yield "warning", "Nobody is enrolled. Use the page, or `spkstream enroll NAME`."
        for person in people:
            if person["damaged"]:
                yield "fault", f"The voice of {person['name']} is damaged. Enrol them again."
            elif not person["warnings"]:
                yield "ok", f"{person['name']}, {person['speech_s']:.0f} s of speech."
            for warning in person["warnings"]:
                yield "warning", warning["text"]

    def _check_zeromq(self) -> Findings:
        endpoint, key_file = self._config.zeromq.publish, self._config.zeromq.key_file
        if self._room_statuses:
            yield "ok", "The daemon is publishing. `spkstream listen` shows it."
        elif endpoint.startswith("ipc://"):  # binding would take it from whoever has it
            yield "ok", f"It will publish on {endpoint}."
        else:
            key = CurveKey.parse(read_secret(key_file)) if key_file else None
            Publisher(endpoint, lossless=False, key=key).close()
            yield "ok", f"{endpoint} is free."

    def _check_page(self) -> Findings:
        settings = self._config.web
        if not settings.listen:
            yield "ok", link.DISABLED_MESSAGE
            return
        if self._room_statuses:
            address = self._run_action("page_links")["links"][-1].partition("#")[0]
        else:
            listener.create_tls_context(settings)
            listener.bind_listener(settings).close()
            address = link.list_urls(settings)[-1]
        yield "ok", f"{address} (`spkstream web` prints the link that unlocks it)"

    def _check_broker(self) -> Findings:
        yield "ok", f"{asyncio.run(check_broker(self._config.mqtt))} accepts the login."

    def _check_wyoming(self) -> Findings:
        for room, address in () if self._room_statuses else self._config.get_proxy_ports().items():
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            try:
                socket.create_server(address, family=family).close()
            except OSError as error:
                yield "fault", f"{address}: {describe_os_error(error)}. Change rooms.{room}.proxy."
        yield "ok", f"{asyncio.run(check_upstream(self._config.wyoming))} offers speech-to-text."

    def _check_capacity(self) -> Findings:
        try:
            recogniser = self._loader.load().recogniser
        except SpkstreamError as error:
            yield "warning", f"Not measured. {error}"
            return
        cpu_load = capacity.measure_cpu_load(recogniser)
        max_rooms, room_count = (
            capacity.estimate_max_rooms(cpu_load),
            len(self._room_statuses or self._config.rooms),
        )
        text = f"About {max_rooms} rooms with talk at once: each takes {cpu_load:.1%} of a core."
        if max_rooms >= room_count:
            yield "ok", text
        else:
            yield "warning", f"{text} Use fewer rooms, or `spkstream model set none`."


def _describe_muted_room(name: str) -> tuple[Severity, str]:
    return "warning", f"It is muted. With the daemon running, `spkstream unmute {name}` ends that."


def _check_running_room(status: dict[str, Any]) -> Findings:
    if status["state"] == "muted":
        yield _describe_muted_room(status["room"])
    elif status["state"] != "listening":
        yield "fault", status["reason"]
    elif status["economy"] or status["dropped_s"]:
        dropped = f"It has fallen behind, and dropped {status['dropped_s']:.0f} s of audio."
        yield "warning", f"{dropped} Give the daemon more CPU, or fewer rooms."
    else:
        yield "ok", f"Listening, at {status['level_db']:.0f} dB."
