"""Records an enrolment live, from a microphone or through a room."""

import asyncio
from collections.abc import AsyncIterator

import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.errors import SpkstreamError
from spkstream.progress import Progress, ProgressCallback
from spkstream.segmentation.speech import SpeechMeter
from spkstream.voices.enrolment import SILENCE_AMPLITUDE, encode_flac

MAX_SPEECH_S = 300.0
MAX_PAUSE_S = 8.0
AUDIO_TIMEOUT_S = 15.0


async def record_speech(
    chunks: AsyncIterator[FloatArray], target_speech_s: float, report: ProgressCallback
) -> bytes:
    """Read 16 kHz `chunks` and return them as FLAC.

    Recording ends at `target_speech_s` of speech, after `MAX_PAUSE_S` without any, or with the
    iterator. To abandon it, the iterator must raise.
    """
    if not 0 < target_speech_s <= MAX_SPEECH_S:
        raise SpkstreamError(f"Ask for up to {MAX_SPEECH_S:.0f} s of speech.")
    meter, recorded, pause_s = SpeechMeter(), [np.zeros(1, np.float32)], 0.0
    while meter.speech_s < target_speech_s and pause_s < MAX_PAUSE_S:
        try:
            chunk = await asyncio.wait_for(anext(chunks), AUDIO_TIMEOUT_S)
        except StopAsyncIteration:
            break
        except TimeoutError:
            raise SpkstreamError("No audio is arriving. Check the microphone.") from None
        recorded.append(np.nan_to_num(chunk, posinf=0, neginf=0))
        previous_speech_s = meter.speech_s
        meter.feed(recorded[-1])
        pause_s = 0.0 if meter.speech_s > previous_speech_s else pause_s + len(chunk) / SAMPLE_RATE
        text = f"Keep talking: {meter.speech_s:.0f} of {target_speech_s:.0f} s"
        fraction = min(1.0, float(meter.speech_s / target_speech_s))
        report(Progress(text, fraction, float(meter.level_db)))
    audio = np.concatenate(recorded)
    if np.ptp(audio) < SILENCE_AMPLITUDE:
        raise SpkstreamError("The microphone gave only silence. Is it muted, or the wrong one?")
    return await asyncio.to_thread(encode_flac, audio)
