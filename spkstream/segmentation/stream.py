"""The front of every pipeline: chunks of audio in, segments out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from spkstream.audio.block_buffer import BlockBuffer
from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.nn.batching import Task, run_task
from spkstream.segmentation.features import BlockFeatures, FeatureExtractor, split_groups
from spkstream.segmentation.segmenter import Segment, Segmenter
from spkstream.segmentation.vad import VoiceActivityDetector

TRAILING_FRAMES = 5  # any longer, and a display would hold the name into a quick reply


class SegmentUpdate(NamedTuple):
    """What one block changed. The stream's `frame_buffer` ends with that block."""

    segments: list[Segment]
    """The segment that it closed, if any, and then the one that is open, if any."""
    logits: FloatArray | None
    """See `VadResult`."""
    is_speaking: bool
    """A segment is open, and its speech reaches the end of the block."""
    change_ages: Sequence[float] = ()
    """With `logits`: the probability that the voice changed 0, 1 and more blocks ago."""


class SegmentStream:
    """Updates are produced lazily: consume each before the next, and all before the next call.

    With `noise_end`, the frames before it are known to be the room's noise.
    """

    def __init__(self, sample_rate: int = SAMPLE_RATE, noise_end: int | None = None) -> None:
        self.detector = VoiceActivityDetector()
        self.frame_buffer = self.detector.frame_buffer
        self.segmenter = Segmenter(self.frame_buffer)
        self.sample_count = 0
        """Consumed so far, at `SAMPLE_RATE`."""
        self._blocks, self._noise_end = BlockBuffer(sample_rate), noise_end
        self.extractor = FeatureExtractor()

    def feed(self, samples: FloatArray) -> Iterator[SegmentUpdate]:
        return self._process_blocks(self.extractor.extract_features(self._blocks.feed(samples)))

    def flush(self) -> Iterator[SegmentUpdate]:
        """The audio has ended."""
        for block in self._blocks.flush():
            yield from self._process_blocks(self.extractor.extract_features(block[None]))
        yield self.close_segment()

    def process_recording(self, chunks: Iterable[FloatArray]) -> Iterator[SegmentUpdate]:
        for chunk in chunks:
            yield from self.feed(chunk)
        yield from self.flush()

    def close_segment(self) -> SegmentUpdate:
        return SegmentUpdate(self.segmenter.close(), None, is_speaking=False)

    def split_groups(self, samples: FloatArray) -> list[FloatArray]:
        """Return the groups of blocks that `samples` completes.

        Each must go to `extractor`, and each of the resulting blocks to `process_block`.
        """
        return split_groups(self._blocks.feed(samples))

    def process_block(self, block: BlockFeatures) -> Task[SegmentUpdate]:
        self.sample_count += block.sample_count
        result = yield from self.detector.process_block(block, noise_end=self._noise_end)
        segments = self.segmenter.update(result)
        is_recent = result.block.end - self.segmenter.speech_end <= TRAILING_FRAMES
        is_open = bool(segments) and not segments[-1].closed
        ages = self.segmenter.change_ages
        return SegmentUpdate(segments, result.logits, is_open and is_recent, ages)

    def _process_blocks(self, blocks: Iterable[BlockFeatures]) -> Iterator[SegmentUpdate]:
        return (run_task(self.process_block(block)) for block in blocks)
