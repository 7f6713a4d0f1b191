import numpy as np
import pytest

from harness.audio import make_conversation, make_white_noise
from spkstream import Recogniser, SpkstreamError
from spkstream.audio.framing import SAMPLE_RATE
from spkstream.pipeline.diarization import SegmentationModel, diarize

SPEAKERS = ["Ada", "guest", "Ben", "guest", "Ada", "Ben"]


@pytest.fixture(scope="module", params=["with a segmentation model", "without"])
def segmentation_model(request):
    if request.param != "without":
        return SegmentationModel(request.getfixturevalue("segmentation_path"))
    return None


@pytest.mark.parametrize(
    ("enrolled_count", "labels"),
    [(0, ["guest-1", "guest-2", "guest-3"]), (2, ["Ada", "guest-1", "Ben"])],
)
def test_each_turn_gets_its_speaker(recogniser, segmentation_model, corpus, enrolled_count, labels):
    recogniser = Recogniser(recogniser.backends, recogniser.voices[:enrolled_count])
    audio = make_conversation(corpus, *SPEAKERS, pause_s=0.5)
    segments = diarize(recogniser, np.array_split(audio, 7), segmentation_model)
    assert segments == diarize(recogniser, [audio], segmentation_model)
    for index, speaker in enumerate(SPEAKERS):
        start_s, expected = 0.5 + 4.5 * index, labels[SPEAKERS.index(speaker)]
        durations_s = dict.fromkeys(labels, 0)
        for segment in segments:
            shared_s = min(segment.end, start_s + 4) - max(segment.start, start_s)
            durations_s[segment.speaker] += max(0, shared_s)
        assert durations_s.pop(expected) > 2.5
        assert sum(durations_s.values()) < 0.3


@pytest.mark.parametrize("chunks", [[], [np.zeros(5, np.float32)], [make_white_noise(3, 0.05)]])
def test_noise_has_no_speaker(synthetic_recogniser, segmentation_model, chunks):
    assert diarize(synthetic_recogniser, chunks, segmentation_model) == []


def test_both_speakers_are_listed_during_overlap(recogniser, segmentation_path, corpus):
    audio = make_conversation(corpus, "Ada", turn_s=10, pause_s=1)
    reply = make_conversation(corpus, "Ben", turn_s=10, pause_s=1)
    offset = 7 * SAMPLE_RATE  # both speak from 8 to 11 s
    audio = np.pad(audio / audio.std(), (0, offset)) + np.pad(reply / reply.std(), (offset, 0))
    segments = diarize(recogniser, [0.03 * audio], SegmentationModel(segmentation_path))
    times_s = np.arange(0, 19, 0.1)
    speakers = [{s.speaker for s in segments if s.start <= t < s.end} for t in times_s]
    is_overlap = np.array([each == {"Ada", "Ben"} for each in speakers])
    assert is_overlap[80:110].mean() > 0.6
    assert not is_overlap[:75].any()
    assert not is_overlap[115:].any()


def test_invalid_samples_count_as_silence(recogniser, segmentation_model, corpus):
    audio = make_conversation(corpus, "Ada", turn_s=8, pause_s=0.5)
    audio[[100, 200]] = 0
    expected = diarize(recogniser, [audio], segmentation_model)
    audio[[100, 200]] = np.nan, 1e30
    assert diarize(recogniser, [audio], segmentation_model) == expected != []


def test_a_speaker_model_is_no_segmentation_model(model):
    with pytest.raises(SpkstreamError, match="pyannote's segmentation"):
        SegmentationModel(model)
