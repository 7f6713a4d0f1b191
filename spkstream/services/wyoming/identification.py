"""Speaker identification for one command. Any failure here results only in an unsure answer."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import Future

import numpy as np
from wyoming.event import Event

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.daemon.room_controller import RoomController
from spkstream.errors import SpkstreamError
from spkstream.events import Answer
from spkstream.pipeline.recogniser import Recogniser
from spkstream.pipeline.utterance import Utterance
from spkstream.runtime.threads import WorkerThread
from spkstream.sources.wyoming_events import ChunkDecoder

MAX_COMMAND_S = 60
ADAPTATION_TIMEOUT_S = 0.5  # the room's worker may be behind
log = logging.getLogger(__name__)


class Identification:
    """Scores audio on its own thread as it arrives, so that little work remains at the end.

    Args:
        room: The room of the proxy port.
        recogniser: The recogniser that was current when the audio started.
        feeds_room: Also pass the audio to `room`, which has no other input.
    """

    def __init__(self, room: RoomController, recogniser: Recogniser, *, feeds_room: bool) -> None:
        self.recogniser = recogniser
        self._room, self._feeds_room = room, feeds_room
        self._decoder, self._block_buffer = ChunkDecoder(), BlockBuffer()
        self._blocks: list[FloatArray] = []
        self._sample_count = 0
        self._aborted = False
        self._utterance: Utterance | None = None
        self._answer: Future[Answer | None] | None = None
        self._adaptation = asyncio.run_coroutine_threadsafe(
            room.get_adaptation(), asyncio.get_running_loop()
        )
        self._worker = WorkerThread(f"command in {room.name}")

    @property
    def audio_has_ended(self) -> bool:
        return self._answer is not None

    def abort(self, reason: str | None = None) -> None:
        """Stops scoring and discards the audio. The first `reason` is logged."""
        if reason and not self._aborted:
            log.warning("%s: a command is not identified. %s", self._room.name, reason)
        self._aborted, self._blocks = True, []

    def feed_chunk(self, chunk: Event) -> None:
        """Decodes and scores one `audio-chunk` event."""
        if self._room.muted:
            self.abort()
        if self._aborted or self.audio_has_ended:
            return
        try:
            samples = self._decoder.feed(chunk)
        except SpkstreamError as error:
            self.abort(str(error))
            return
        self._sample_count += len(samples)
        if self._sample_count > MAX_COMMAND_S * SAMPLE_RATE:
            self.abort(f"It is longer than {MAX_COMMAND_S} s.")
        else:
            self._submit_blocks(self._block_buffer.feed(samples))

    def end_audio(self) -> Future[Answer | None]:
        """Starts the final scoring, once. Later chunks are ignored."""
        if self._answer is None:
            self._submit_blocks(self._block_buffer.flush())
            self._answer = self._worker.submit(lambda: self._run_step(Utterance.finish))
        return self._answer

    async def wait_for_answer(self, timeout_s: float) -> Answer | None:
        """Returns None if identification was aborted, or takes longer than `timeout_s`."""
        if self._aborted:
            return None
        future = self.end_audio()
        await asyncio.wait([asyncio.wrap_future(future)], timeout=timeout_s)
        if not future.done():
            self.abort(f"Scoring took longer than wyoming.wait_s, {timeout_s:g} s.")
        return None if self._aborted or self._room.muted else future.result()

    def get_audio(self) -> FloatArray | None:
        """Returns the scored audio, shape (sample_count,) at 16 kHz, or None if there is none."""
        return np.concatenate(blocks) if (blocks := self._blocks) else None

    def close(self) -> None:
        self.abort()
        self._adaptation.cancel()
        self._worker.close()
        if self._feeds_room:
            self._room.end_command()

    def _submit_blocks(self, blocks: Iterable[FloatArray]) -> None:
        if self._aborted or not (blocks := list(blocks)):
            return
        samples = np.concatenate(blocks)
        self._blocks.append(samples)
        self._worker.submit(lambda: self._run_step(lambda utterance: utterance.feed(samples)))
        if self._feeds_room:
            self._room.feed_live(samples)

    def _create_utterance(self) -> Utterance:
        """Starts from the room's adaptation, so that corrections apply to the next command."""
        try:
            adaptation = self._adaptation.result(ADAPTATION_TIMEOUT_S)
        except TimeoutError:
            adaptation = None
        return Utterance(self.recogniser, adaptation=adaptation)

    def _run_step(self, step: Callable[[Utterance], Answer | None]) -> Answer | None:
        if self._aborted:
            return None
        try:
            self._utterance = self._utterance or self._create_utterance()
            return step(self._utterance)
        except Exception as error:
            self.abort(f"Recognition failed with {type(error).__name__}: {error}")
            return None
