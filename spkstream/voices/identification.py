"""Identifies the speaker of one recording, for `spkstream identify` and the HTTP API."""

from collections.abc import Iterable
from typing import Any

from spkstream.audio.framing import FloatArray
from spkstream.errors import SpkstreamError
from spkstream.events import Answer
from spkstream.pipeline.recogniser import Recogniser
from spkstream.pipeline.utterance import Utterance


def identify_chunks(
    recogniser: Recogniser, chunks: Iterable[FloatArray], label: str, start_s: float | None = None
) -> Answer:
    """Scores `chunks` (mono, 16 kHz) as one utterance. Errors call the recording `label`.

    With `start_s`, the audio before that many seconds is room noise.
    """
    utterance = Utterance(recogniser, start_s=start_s)
    for chunk in chunks:
        utterance.feed(chunk)
    try:
        return utterance.finish()
    except SpkstreamError as error:
        raise SpkstreamError(f"{label}: {error}") from None


def serialise_answer(answer: Answer) -> dict[str, Any]:
    """The `speaker`, `posteriors` and `ignored` fields of `identify --json`."""
    return {
        "speaker": answer.speaker,
        "posteriors": dict(answer.posteriors),
        "ignored": answer.ignored,
    }
