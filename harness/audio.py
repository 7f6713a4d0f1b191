"""Test audio from the corpus or the demo, as 16 kHz float arrays or encoded files."""

import io
from functools import cache

import av
import numpy as np
import soundfile
import soxr

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.calibration.corpus import CleanSpeech
from spkstream.codec.decoding import read_audio
from spkstream.demo import VOICES_DIRECTORY

# Corpus readers with two recordings each and dissimilar voices.
MEMBERS = {"Ada": "1462", "Ben": "1272"}
READERS = MEMBERS | {"guest": "2803"}
ENROLMENT_RECORDING, TEST_RECORDING = 0, 1


@cache
def read_corpus_audio(corpus, reader, recording, seconds):
    """Return the first `seconds` of a reader's recording with index `recording`, at RMS 0.05."""
    chapter = sorted((corpus / "speech" / reader).iterdir())[recording]
    audio = np.zeros(0, np.float32)
    for file in sorted(chapter.glob("*.opus")):
        audio = np.concatenate([audio, read_audio(file)])
        if len(audio) >= seconds * SAMPLE_RATE:
            return audio[: round(seconds * SAMPLE_RATE)] * np.float32(0.05 / audio.std())
    raise ValueError(f"{chapter} is shorter than {seconds} s")


def read_continuous_speech(corpus, reader, recording, seconds):
    """Return corpus speech with the pauses removed, at RMS 1."""
    audio = read_corpus_audio(corpus, reader, recording, seconds * 1.5 + 3)
    return CleanSpeech.from_audio(audio).limit_pauses(0).audio[: seconds * SAMPLE_RATE]


@cache
def read_demo_voice(name, seconds=6):
    """Return the demo's Ada or Ben, for tests that need no corpus."""
    return read_audio(VOICES_DIRECTORY / name / "synthetic.opus")[
        SAMPLE_RATE : SAMPLE_RATE + round(seconds * SAMPLE_RATE)
    ]


def make_white_noise(seconds, rms=0.001):
    return np.random.default_rng(0).normal(0, rms, round(seconds * SAMPLE_RATE)).astype(np.float32)


def join_with_pauses(*utterances, pause_s=1.5):
    pause = np.zeros(round(pause_s * SAMPLE_RATE), np.float32)
    audio = np.concatenate(
        [pause, *(part for utterance in utterances for part in (utterance, pause))]
    )
    return audio + make_white_noise(len(audio) / SAMPLE_RATE)


def make_conversation(corpus, *speakers, turn_s=4.0, pause_s=1.5):
    """Return one turn for each of `speakers` (keys of `READERS`), from `TEST_RECORDING`."""
    turns = []
    for index, speaker in enumerate(speakers):
        end_s = turn_s * (speakers[:index].count(speaker) + 1)
        turns.append(
            read_corpus_audio(corpus, READERS[speaker], TEST_RECORDING, end_s)[
                -round(turn_s * SAMPLE_RATE) :
            ]
        )
    return join_with_pauses(*turns, pause_s=pause_s)


def resample(audio, rate):
    return audio if rate == SAMPLE_RATE else soxr.resample(audio, SAMPLE_RATE, rate)


def encode_pcm(audio, rate=SAMPLE_RATE):
    """Return raw 16-bit little-endian samples at `rate`."""
    return np.rint(np.clip(resample(audio, rate), -1, 1) * 32767).astype("<i2").tobytes()


def encode_wav(audio, rate=SAMPLE_RATE, subtype="PCM_16"):
    buffer = io.BytesIO()
    soundfile.write(buffer, resample(audio, rate), rate, subtype, format="WAV")
    return buffer.getvalue()


def write_wav(path, audio, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_wav(audio, **options))
    return path


def write_encoded(path, audio, codec, rate):
    """Encode with `codec`, in the container format that the suffix of `path` selects."""
    frame = av.AudioFrame.from_ndarray(resample(audio, rate)[None], format="flt", layout="mono")
    frame.sample_rate = rate
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
