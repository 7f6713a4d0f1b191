import asyncio
import os
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from harness.audio import encode_wav, make_white_noise, read_demo_voice, write_wav
from harness.installation import Installation
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.codec.decoding import read_audio
from spkstream.errors import SpkstreamError
from spkstream.progress import ignore_progress
from spkstream.segmentation.speech import SpeechMeter
from spkstream.voices import enrolment, speech_sample
from spkstream.voices.audio_files import list_files_by_speaker
from spkstream.voices.data_directory import DataDirectory
from spkstream.voices.enrolment import prepare_recordings
from spkstream.voices.live_recording import MAX_PAUSE_S, record_speech
from spkstream.voices.requests import EnrolmentRequest
from tests.voices.builders import STORED_DIRECTORY, make_request, read_tree


def prepare_files(*files, report=ignore_progress):
    labelled = [(f"take{index}.wav", file) for index, file in enumerate(files)]
    return prepare_recordings("Ada", labelled, DataDirectory(STORED_DIRECTORY), report)


def measure_speech_s(*files, report=ignore_progress):
    return sum(item.recording.speech_s for item in prepare_files(*files, report=report))


@pytest.mark.parametrize(("gain", "rate"), [(0.01, SAMPLE_RATE), (40, SAMPLE_RATE), (1, 8_000)])
def test_quiet_clipped_and_narrowband_recordings_hold_the_same_speech(gain, rate):
    speech = read_demo_voice("Ada")
    distorted = encode_wav(np.clip(gain * speech, -1, 1), rate)
    assert measure_speech_s(distorted) == pytest.approx(
        measure_speech_s(encode_wav(speech)), rel=0.2
    )


def test_two_seconds_of_speech_are_enough():
    assert 1.5 <= measure_speech_s(encode_wav(read_demo_voice("Ada", 2.5)[SAMPLE_RATE // 2 :])) <= 2


@pytest.mark.parametrize(
    ("make_audio", "cause"),
    [
        (lambda: make_white_noise(5, 0), "take0.wav is silent"),
        (lambda: make_white_noise(5, 0.1), "take0.wav holds no speech"),
        (lambda: 0.1 * np.sin(np.arange(80_000) * 2 * np.pi / 160), "holds no speech"),
        (lambda: read_demo_voice("Ada", 1), r"Found \d\.\d s of speech for Ada, and needs 2 s"),
    ],
    ids=["silence", "noise", "hum", "short"],
)
def test_too_little_speech_is_refused_with_the_reason(make_audio, cause):
    with pytest.raises(SpkstreamError, match=cause):
        measure_speech_s(encode_wav(make_audio()))


def test_a_silent_file_among_valid_ones_is_skipped_with_a_note():
    notes, valid = [], encode_wav(read_demo_voice("Ada"))
    silent = encode_wav(make_white_noise(1, 0))
    assert measure_speech_s(valid, valid, silent, report=notes.append) == measure_speech_s(valid)
    assert [note.text for note in notes] == ["take2.wav is silent. It is left out."]


def test_a_pipe_is_enrolled_like_a_file(tmp_path):
    content = encode_wav(read_demo_voice("Ada", 3))
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=(content,), daemon=True).start()
    assert prepare_files(path)[0].recording.id == prepare_files(content)[0].recording.id


def test_a_file_name_that_is_not_text_can_be_stored(installation):
    actions = installation.create_actions()
    actions.enrol([make_request("Ada", read_demo_voice("Ada", 3), "caf\udce9\x1b" + "x" * 200)])
    assert actions.list_recordings("Ada")[0]["source"] == "caf\ufffd\ufffd" + "x" * 95


def test_one_invalid_file_changes_nothing(installation):
    invalid = EnrolmentRequest("Ben", [("notes.wav", b"not audio" * 99)])
    with pytest.raises(SpkstreamError, match=r"notes\.wav is not audio"):
        installation.create_actions().enrol([make_request("Ada", read_demo_voice("Ada")), invalid])
    assert not installation.home.path.exists()


def test_an_enrolment_that_is_cancelled_before_its_commit_stores_nothing(installation):
    def cancel_when_checking(progress):
        if progress.text == "Checking Ada":
            actions.cancelled.set()

    actions = installation.create_actions(cancel_when_checking)
    with pytest.raises(SpkstreamError, match="cancelled"):
        actions.enrol([make_request("Ada", read_demo_voice("Ada", 3))])
    assert actions.list_people() == []


def test_speech_detection_runs_once_for_each_recording(installation, monkeypatch):
    sample_counts, feed = [], SpeechMeter.feed

    def count_samples(meter, samples):
        sample_counts.append(len(samples))
        feed(meter, samples)

    monkeypatch.setattr(SpeechMeter, "feed", count_samples)
    actions = installation.create_actions()
    for duration_s in (3, 4):
        actions.enrol([make_request("Ada", read_demo_voice("Ada", duration_s))])
    assert sum(sample_counts) == 7 * SAMPLE_RATE


def test_threads_give_the_same_voices_in_the_same_order(tmp_path, monkeypatch):
    def enrol_people(directory, reserved_cores):
        actions = replace(Installation(directory).create_actions(), reserved_cores=reserved_cores)
        summaries = actions.enrol(requests, allow_similar=True)
        caches = [read_tree(actions.loader.home.cache / item.pop("id")) for item in summaries]
        return summaries, caches

    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    speakers = {"Zed": ("Ada", 6), "Ben": ("Ben", 3), "Ava": ("Ada", 3)}
    requests = [make_request(name, read_demo_voice(*speakers[name])) for name in speakers]
    parallel = enrol_people(tmp_path / "parallel", 0)
    assert [summary["name"] for summary in parallel[0]] == list(speakers)
    assert parallel == enrol_people(tmp_path / "serial", 3)


def test_memory_does_not_grow_with_the_length_of_a_recording(tmp_path, monkeypatch):
    def measure_peak_bytes(repeat_count):
        directory = tmp_path / str(repeat_count)
        path = write_wav(directory / "a.wav", np.tile(read_demo_voice("Ada", 10), repeat_count))
        home = DataDirectory(directory)
        tracemalloc.start()
        recordings = prepare_recordings("Ada", [("it", path)], home, ignore_progress)
        speech_sample.read_sample(recordings)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        recordings[0].flac.close()
        return peak_bytes

    monkeypatch.setattr(speech_sample, "MAX_SAMPLE_FRAMES", 1000)
    monkeypatch.setattr(enrolment, "MAX_IN_MEMORY_S", 10)
    measure_peak_bytes(1)  # the first call in a process also allocates 1.4 MB of caches
    # The additional 60 s are 3.8 MB as samples, and 1 MB as FLAC.
    assert measure_peak_bytes(9) < measure_peak_bytes(3) + 500_000


def test_hidden_files_and_transcripts_are_not_listed(tmp_path):
    for name in ("Ada/a.WAV", "Ada/old/b.m4a", "Ada/._a.wav", "Ada/a.txt", "__MACOSX/x.wav"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    expected = {"Ada": [tmp_path / "Ada/a.WAV", tmp_path / "Ada/old/b.m4a"]}
    assert list_files_by_speaker(tmp_path) == expected


def measure_recorded_s(audio, target_speech_s, report=ignore_progress):
    async def stream_chunks():
        for chunk in np.array_split(audio, len(audio) // 1600):
            yield chunk

    flac = asyncio.run(record_speech(stream_chunks(), target_speech_s, report))
    return len(read_audio(flac)) / SAMPLE_RATE


def test_a_live_recording_ends_with_enough_speech_and_reports_its_level():
    reports = []
    assert 3 <= measure_recorded_s(read_demo_voice("Ada", 10), 3, reports.append) < 5
    assert reports[-1].fraction == 1
    assert -40 < max(progress.level_db for progress in reports) < -10


def test_a_live_recording_ends_when_the_speaker_stops():
    audio = np.concatenate([read_demo_voice("Ada", 3), make_white_noise(30)])
    assert measure_recorded_s(audio, 20) == pytest.approx(3 + MAX_PAUSE_S, abs=1)
