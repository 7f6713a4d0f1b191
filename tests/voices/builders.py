"""Test data and state inspection for the tests of `spkstream.voices`."""

import io
from functools import cache
from pathlib import Path

from harness.audio import encode_wav, read_demo_voice
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.progress import ignore_progress
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.enrolment import encode_recording, scan_audio
from spkstream.voices.requests import EnrolmentRequest
from spkstream.voices.store import EncodedRecording, VoiceStore

STORED_DIRECTORY = Path(__file__).with_name("stored")


def read_later_speech(name, duration_s=5):
    """Return speech by a demo voice that `synthetic_installation` has not enrolled."""
    return read_demo_voice(name, 8 + duration_s)[8 * SAMPLE_RATE :]


def make_request(name, audio, label="speech.wav", **options):
    return EnrolmentRequest(name, [(label, encode_wav(audio))], **options)


@cache
def make_recording(name, duration_s=2):
    """Return an `EncodedRecording` of a demo voice."""
    audio = scan_audio(encode_wav(read_demo_voice(name, duration_s)), name, ignore_progress)
    recording, flac, _ = encode_recording(audio, DataDirectory(Path()), None, name)
    return EncodedRecording(recording, io.BytesIO(flac.getvalue()))


def count_recordings(home):
    """Return the number of recordings by name, asserting that each is intact."""
    store = VoiceStore(home)
    people = store.read_people()
    assert all(store.list_intact_recordings(person) == person.recordings for person in people)
    return {person.name: len(person.recordings) for person in people}


def read_tree(directory):
    """Return the content of each file in `directory` but the locks, by relative path."""
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and not path.name.endswith("lock")
    }
