"""Simulated audio senders: a UDP board, a camera, a Wyoming microphone and a voice assistant."""

import asyncio
import socket
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from itertools import count, cycle

import av
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event
from wyoming.info import AsrProgram, Attribution, Describe, Info
from wyoming.server import AsyncEventHandler, AsyncTcpServer

from harness.audio import encode_pcm, make_conversation, make_white_noise, resample
from harness.waiting import TIMEOUT_S, reserve_port
from spkstream.audio.framing import SAMPLE_RATE

PACKET_S = 0.04
LOW_STRICTNESS = "recognition.strictness = -3\n"  # where no guest speaks, presence may come sooner
TEXT = "turn on the light"
INFO = Info(asr=[AsrProgram("stt", Attribution("", ""), True, None, None, [], False, False)])


def split_packets(audio, rate=SAMPLE_RATE):
    size = round(PACKET_S * rate)
    return [audio[start : start + size] for start in range(0, len(audio) - size + 1, size)]


def make_monologue(corpus, name):
    """Return 30 s of one speaker, which is enough for presence."""
    return make_conversation(corpus, name, turn_s=30, pause_s=0.5)


class Device:
    """Runs `run` on a thread until the end of its `with` block."""

    speed = 1.0

    def __enter__(self):
        self.stopped = threading.Event()
        self._thread = threading.Thread(target=self.run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()

    def pace_items(self, items):
        deadline = time.monotonic()
        for item in items:
            deadline = max(deadline + PACKET_S / self.speed, time.monotonic() - 1)
            if self.stopped.wait(deadline - time.monotonic()):
                return
            yield item


class UdpSender(Device):
    """Sends queued audio over UDP, and low-level noise while the queue is empty."""

    speed = 1.2

    def __init__(self, sender="127.0.0.1"):
        self.port, self._sender, self._queue = reserve_port(), sender, deque()
        self.url, self.unplugged = f"udp://127.0.0.1:{self.port}", False

    def queue_audio(self, audio):
        self._queue.extend(split_packets(audio))

    @contextmanager
    def playing(self, audio):
        """Queue `audio`, and discard the unsent part at the end of the block."""
        self.queue_audio(audio)
        yield
        self._queue = deque()

    def run(self):
        with socket.socket(type=socket.SOCK_DGRAM) as port:
            port.bind((self._sender, 0))
            for noise in self.pace_items(cycle(split_packets(make_white_noise(2)))):
                queue = self._queue
                packet = queue.popleft() if queue else noise
                if not self.unplugged:
                    port.sendto(encode_pcm(packet), ("127.0.0.1", self.port))


class Camera(Device):
    """Publishes a loop of audio to an RTSP server, and again after each failure."""

    def __init__(self, url, codec, rate, audio):
        self._url, self._codec, self._rate = url, codec, rate
        self._packets = split_packets(resample(audio, rate), rate)

    def run(self):
        while not self.stopped.wait(0.2):
            with suppress(av.FFmpegError, OSError):
                self._publish()

    def _publish(self):
        with av.open(self._url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as out:
            stream = out.add_stream(self._codec, rate=self._rate, layout="mono")
            for index, samples in enumerate(self.pace_items(cycle(self._packets))):
                frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
                frame.sample_rate, frame.pts = self._rate, index * len(samples)
                out.mux(stream.encode(frame))


class WyomingServer(Device):
    """The library's own server. `connected(handler)` runs first, then `handle` for each event."""

    def __init__(self, port=None):
        self.port, self._ready = port or reserve_port(), threading.Event()

    def __enter__(self):
        super().__enter__()
        assert self._ready.wait(TIMEOUT_S)
        return self

    def __exit__(self, *_):
        super().__exit__()
        self._thread.join()

    async def connected(self, handler):
        pass

    def run(self):
        device = self

        class Handler(AsyncEventHandler):
            async def run(self):
                with suppress(ConnectionError, asyncio.IncompleteReadError):
                    await device.connected(self)
                    await super().run()

            async def handle_event(self, event):
                return await device.handle(self, event)

        async def serve():
            server = AsyncTcpServer("127.0.0.1", self.port)
            await server.start(Handler)
            self._ready.set()
            await asyncio.to_thread(self.stopped.wait)
            await server.stop()

        asyncio.run(serve())


class Microphone(WyomingServer):
    """Streams a loop of audio at 48 kHz to whoever connects, with no timestamps."""

    def __init__(self, audio):
        super().__init__()
        self._packets, self.frozen = split_packets(resample(audio, 48_000), 48_000), False

    async def connected(self, handler):
        await handler.write_event(AudioStart(48_000, 2, 1).event())
        for index in count():
            await asyncio.sleep(PACKET_S / self.speed)
            if not self.frozen:
                audio = encode_pcm(self._packets[index % len(self._packets)])
                await handler.write_event(AudioChunk(48_000, 2, 1, audio).event())


class SpeechToText(WyomingServer):
    """Replies and closes the connection, like wyoming-faster-whisper. It records all events."""

    def __init__(self, port=None):
        super().__init__(port)
        self.events, self.answers_early = [], False

    async def handle(self, handler, event):
        self.events.append(event)
        if Describe.is_type(event.type):
            await handler.write_event(INFO.event())
        elif AudioStop.is_type(event.type) or (self.answers_early and event.payload):
            await handler.write_event(Transcript(TEXT, language="en").event())
            return self.answers_early and not AudioStop.is_type(event.type)
        return True


class Assistant:
    """One connection, used as Home Assistant uses it."""

    def __init__(self, port, sender="127.0.0.1"):
        self._socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_S, (sender, 0))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.file, self.sent = self._socket.makefile("rwb"), []

    def send(self, message):
        self.sent.append(message.event())
        write_event(message.event(), self.file)

    def receive(self):
        with suppress(ConnectionError):
            return read_event(self.file)

    def begin(self):
        self.send(Transcribe(language="en"))
        self.send(AudioStart(SAMPLE_RATE, 2, 1))

    def stream(self, chunks):
        for chunk in chunks:
            self.send(AudioChunk(SAMPLE_RATE, 2, 1, encode_pcm(chunk)))

    def finish(self):
        self.send(AudioStop())
        return Transcript.from_event(self.receive()).text

    def command(self, audio):
        self.begin()
        self.stream(split_packets(audio))
        return self.finish()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ConnectionError):
            self.file.close()
        self._socket.close()
