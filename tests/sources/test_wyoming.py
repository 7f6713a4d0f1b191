"""Wyoming microphones on a server that, like wyoming-mic-external, never ends a recorder."""

import asyncio
import os
import re
import shlex
import sys
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

import pytest
from wyoming.audio import AudioChunk
from wyoming.event import async_write_event

from harness.waiting import TIMEOUT_S
from spkstream.config.rooms import RoomSettings
from spkstream.errors import SpkstreamError
from spkstream.sources import wyoming
from spkstream.sources.registry import hand_over_sources, open_source

ROOMS_PAGE = Path(__file__).parents[2] / "docs/smart-home/rooms.md"
# An exclusive device. Each sample is the number of 100 ms periods since the epoch, modulo 30,000.
RECORDER = f"""#!{sys.executable}
import fcntl, os, sys, time
device = open(os.path.dirname(__file__) + "/device", "w")
try:
    fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
    due = time.time()
    while os.path.exists(__file__):
        os.write(1, (int(time.time() * 10) % 30_000).to_bytes(2, "little") * 1024)
        due += 0.064
        time.sleep(max(0, due - time.time()))
except OSError:
    sys.exit(1)
"""


@pytest.fixture
def recorder(tmp_path, monkeypatch):
    (path := tmp_path / "arecord").write_text(RECORDER)
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    yield
    path.unlink()


@asynccontextmanager
async def serve_microphone(program, declared_rate=16_000):
    """Yield the room's settings, and the list of connections so far."""
    writers, processes = [], []

    async def stream_audio(_, writer):
        writers.append(writer)
        process = await asyncio.create_subprocess_exec(
            *shlex.split(program), stdout=asyncio.subprocess.PIPE, limit=4096
        )
        processes.append(process)
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                audio = await process.stdout.readexactly(2048)
                await async_write_event(AudioChunk(declared_rate, 2, 1, audio).event(), writer)

    server = await asyncio.start_server(stream_audio, "127.0.0.1", 0)
    try:
        async with asyncio.timeout(TIMEOUT_S):
            port = server.sockets[0].getsockname()[1]
            yield RoomSettings(input=f"wyoming://127.0.0.1:{port}"), writers
    finally:
        server.close()
        for writer in writers:
            writer.close()
        for process in processes:
            process._transport.close()  # kills it, and closes its pipe


async def read_first_chunk(source):
    async with aclosing(source.stream()) as chunks:
        return await anext(chunks)


def test_the_connection_survives_a_mute_and_a_reload_and_muted_audio_is_discarded(recorder):
    async def run():
        async with serve_microphone("arecord") as (settings, connections):
            sources = {"study": open_source(settings)}
            before_mute = await read_first_chunk(sources["study"])
            await asyncio.sleep(1)
            reloaded = {"renamed": open_source(settings)}
            hand_over_sources(sources, reloaded)
            after_mute = await read_first_chunk(reloaded["renamed"])
            assert round((after_mute[0] - before_mute[-1]) * 32_768) % 30_000 >= 5
            assert len(connections) == 1
            hand_over_sources(reloaded, {})
            with suppress(ConnectionError):
                await connections[0].wait_closed()

    asyncio.run(run())


def test_a_device_that_an_old_recorder_holds_is_named_as_the_cause(recorder, monkeypatch):
    async def run():
        async with serve_microphone("arecord") as (settings, _):
            await read_first_chunk(source := open_source(settings))
            source.close()
            monkeypatch.setattr(wyoming, "IDLE_TIMEOUT_S", 0.5)
            await read_first_chunk(open_source(settings))

    with pytest.raises(SpkstreamError, match="may still hold its microphone"):
        asyncio.run(run())


def test_the_documented_recorder_frees_its_device_after_a_restart(recorder, monkeypatch):
    command = re.search(
        r"```sh\n(python3 -m wyoming_mic_external.*?)```", ROOMS_PAGE.read_text(), re.S
    )
    arguments = shlex.split(command[1].replace("\\\n", ""))

    async def run():
        async with serve_microphone(arguments[arguments.index("--program") + 1]) as (settings, _):
            await read_first_chunk(source := open_source(settings))
            source.close()
            monkeypatch.setattr(wyoming, "IDLE_TIMEOUT_S", 2)
            while True:
                with suppress(SpkstreamError):
                    return await read_first_chunk(open_source(settings))

    assert len(asyncio.run(run()))


def test_a_wrongly_declared_rate_is_named(recorder):
    async def run():
        async with serve_microphone("arecord", declared_rate=48_000) as (settings, _):
            source = open_source(settings)
            while True:  # on a loaded machine, irregular arrivals may pass at first
                await read_first_chunk(source)

    with pytest.raises(SpkstreamError, match="--rate 16000"):
        asyncio.run(run())
