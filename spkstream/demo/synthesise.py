"""Generates the demo's clips: `pip install piper-tts`, then `python -m spkstream.demo.synthesise`.

The voices are from rhasspy/piper-voices on Hugging Face. Piper is stochastic, so each run
gives slightly different clips.
"""

from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
import soxr
from huggingface_hub import hf_hub_download

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.demo import CONVERSATION_PATH, SCRIPT, VOICES_DIRECTORY

PIPER_VOICES = {
    "Ada": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "Ben": "en/en_US/john/medium/en_US-john-medium.onnx",
    "guest": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
ENROLMENT_TEXT = (
    "On Thursday we walked along the river as far as the old bridge, where a man was selling hot "
    "chestnuts from a yellow van. The weather changed quickly, so we took the bus home and played "
    "cards until supper. Would you believe that the youngest of us won every single game? Next "
    "week, if the rain holds off, we might borrow a boat, pack some cheese and apples, and row out "
    "to the island just for the pleasure of it."
)
PAUSE_S = 1.2
SPEECH_RMS, NOISE_RMS = 0.05, 0.0005
BIT_RATE = 32_000


@cache
def _load_voice(speaker: str) -> Any:
    from piper import PiperVoice

    files = PIPER_VOICES[speaker], f"{PIPER_VOICES[speaker]}.json"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in files))


def _synthesise(speaker: str, text: str) -> FloatArray:
    chunks = list(_load_voice(speaker).synthesize(text))
    audio = np.concatenate([chunk.audio_float_array for chunk in chunks])
    audio = soxr.resample(audio, chunks[0].sample_rate, SAMPLE_RATE)
    return audio * (SPEECH_RMS / audio.std())


def _write_opus(path: Path, utterances: list[FloatArray]) -> None:
    pause = np.zeros(round(PAUSE_S * SAMPLE_RATE))
    audio: np.ndarray = np.concatenate(
        [pause, *(part for utterance in utterances for part in (utterance, pause))]
    )
    audio = audio + np.random.default_rng(0).normal(0, NOISE_RMS, len(audio))
    frame = av.AudioFrame.from_ndarray(audio[None].astype(np.float32), format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        container.metadata["comment"] = "Synthetic speech, made with Piper"
        stream: Any = container.add_stream(
            "libopus", rate=SAMPLE_RATE, layout="mono", bit_rate=BIT_RATE
        )
        container.mux([*stream.encode(frame), *stream.encode(None)])


def main() -> None:
    for name in ("Ada", "Ben"):
        _write_opus(VOICES_DIRECTORY / name / "synthetic.opus", [_synthesise(name, ENROLMENT_TEXT)])
    _write_opus(CONVERSATION_PATH, [_synthesise(*line) for line in SCRIPT])


if __name__ == "__main__":
    main()
