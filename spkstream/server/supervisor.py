"""The process around the daemon: signals, reloading, and systemd notifications.

A reload replaces the whole `Application`, so every setting takes effect and no service has to
handle one.
"""

import asyncio
import gc
import logging
import signal
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from spkstream.config.settings import Config
from spkstream.daemon.memory import trim_heap
from spkstream.errors import SpkstreamError
from spkstream.runtime.tasks import wait_first
from spkstream.runtime.threads import WorkerThread
from spkstream.server.application import STATUS_INTERVAL_S, Application
from spkstream.server.setup import create_setup_actions
from spkstream.server.systemd import SystemdNotifier

GC_INTERVAL_S = 20.0
REPLY_TIMEOUT_S = 2.0  # for the action that asked for a reload to return, before the swap
RELOADING_REASON = "The daemon is reloading."
log = logging.getLogger(__name__)


class _ReloadRequest(NamedTuple):
    result: asyncio.Future[Config] | None = None
    requester: asyncio.Task[Any] | None = None
    rollback: Callable[[], None] | None = None


class ProcessSupervisor:
    def __init__(
        self, build_application: Callable[[], Application], is_terminal_closed: Callable[[], bool]
    ) -> None:
        """`build_application` reads the configuration. A closed terminal also sends SIGHUP."""
        self._build_application, self._is_terminal_closed = build_application, is_terminal_closed
        self._systemd = SystemdNotifier()
        self._application = build_application()
        self._successor: tuple[Application, _ReloadRequest] | None = None
        self._reload_requests: asyncio.Queue[_ReloadRequest] = asyncio.Queue()
        self._reload_error: str | None = None
        self._is_stopping = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(signal_number, self._stop)
        loop.add_signal_handler(signal.SIGHUP, self._on_sighup)
        with WorkerThread("reload") as self._worker:
            await wait_first(self._run_applications(), self._notify_systemd(), _collect_garbage())

    async def reload(self, rollback: Callable[[], None] | None = None) -> Config:
        """Return the new configuration once it is validated. The swap follows the caller's return.

        Raises `SpkstreamError` if it is refused. If it fails only later, or the caller is gone by
        then, the blocking `rollback` is called instead.
        """
        if self._application.options.replay:
            raise SpkstreamError("A replay does not reload. Start it again.")
        result: asyncio.Future[Config] = asyncio.get_running_loop().create_future()
        self._reload_requests.put_nowait(_ReloadRequest(result, asyncio.current_task(), rollback))
        return await result

    async def _start_reload(self) -> dict[str, Any]:
        boot = self._application.bus.boot
        return {"boot": boot, "rooms": list((await self.reload()).rooms)}

    async def _get_reload_status(self) -> dict[str, Any]:
        return {"boot": self._application.bus.boot, "error": self._reload_error}

    def _stop(self) -> None:
        self._systemd.notify(STOPPING=1)
        self._is_stopping = True
        self._application.enrolments.discard_pending_changes()
        self._application.lifecycle.stop()
        asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C exits at once

    def _on_sighup(self) -> None:
        if self._is_terminal_closed() or self._application.options.replay:
            self._stop()
        elif self._reload_requests.empty():
            self._reload_requests.put_nowait(_ReloadRequest())

    async def _run_applications(self) -> None:
        await self._run_current_application()
        while self._successor and not self._is_stopping:
            (successor, request), previous = self._successor, self._application
            rebuild_previous = partial(Application, previous.config, previous.options)
            del previous  # it holds a whole speaker model
            try:
                await self._replace_application(successor)
            except (SpkstreamError, OSError) as error:  # such as a TCP port that is taken
                if self._application.lifecycle.started.is_set():
                    raise
                await self._refuse_reload(error, request)
                await self._replace_application(await self._worker.call(rebuild_previous))

    async def _replace_application(self, successor: Application) -> None:
        successor.inherit_state(self._application)
        self._application, self._successor = successor, None
        if not self._is_stopping:
            await self._run_current_application()

    async def _run_current_application(self) -> None:
        application = self._application
        application.controls.register("reload", self._start_reload)
        application.controls.register("reload_status", self._get_reload_status)
        application.controls.register_all(create_setup_actions(application.context, self.reload))
        application.lifecycle.spawn(self._serve_reload_requests(application))
        await application.run()

    async def _serve_reload_requests(self, application: Application) -> None:
        await application.lifecycle.started.wait()
        _freeze_heap()
        while self._successor is None:
            self._systemd.notify(READY=1, STATUS=self._format_status())
            request = await self._reload_requests.get()
            self._systemd.notify_reloading()
            log.info("Reloading the configuration.")
            try:
                successor = await self._build_successor(application)
            except Exception as error:  # whatever it is, the running application is unaffected
                await self._refuse_reload(error, request)
                continue
            self._successor, self._reload_error = (successor, request), None
            if request.result and request.requester and not request.result.done():
                request.result.set_result(successor.config)
                await asyncio.wait([request.requester], timeout=REPLY_TIMEOUT_S)
        application.lifecycle.stop(RELOADING_REASON)

    async def _build_successor(self, running: Application) -> Application:
        successor = await self._worker.call(self._build_application)
        try:
            await successor.check_udp_ports(running)
        except BaseException:
            successor.close()
            raise
        return successor

    async def _refuse_reload(self, error: Exception, request: _ReloadRequest) -> None:
        self._reload_error = f"The old configuration stays. {error}"
        log.error("%s", self._reload_error)
        if request.result and not request.result.done():
            request.result.set_exception(SpkstreamError(self._reload_error))
        elif request.rollback:
            try:
                await self._worker.call(request.rollback)
            except (SpkstreamError, OSError) as rollback_error:
                log.error("The configuration file was not restored. %s", rollback_error)

    async def _notify_systemd(self) -> None:
        watchdog_s, status, was_alive = self._systemd.watchdog_s, "", True
        while True:
            await asyncio.sleep(min(STATUS_INTERVAL_S, watchdog_s / 3 or STATUS_INTERVAL_S))
            is_alive = self._application.is_alive
            if is_alive and watchdog_s:
                self._systemd.notify(WATCHDOG=1)
            if was_alive and not is_alive:
                log.error("Recognition has stopped working.")
            if status != (status := self._format_status()):
                self._systemd.notify(STATUS=status)
            was_alive = is_alive

    def _format_status(self) -> str:
        state_counts = Counter(room.state for room in self._application.rooms.values())
        rooms = ", ".join(f"{count} {state}" for state, count in state_counts.items())
        return f"Rooms: {rooms}. {self._reload_error or ''}"


async def _collect_garbage() -> None:
    """An idle daemon seldom starts a full collection, and a dead MQTT client holds sockets."""
    while True:
        await asyncio.sleep(GC_INTERVAL_S)
        gc.collect()


def _freeze_heap() -> None:
    """Exclude the loaded objects, which live until a reload, from garbage collection."""
    if gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()
    gc.freeze()
    trim_heap()
