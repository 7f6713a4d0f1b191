"""Names stay text in every output format. FFmpeg is the reference parser for subtitles."""

import unicodedata

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkstream.evaluation.rttm import format_rttm, read_rttm
from spkstream.evaluation.subtitles import format_srt, format_timestamp, format_webvtt
from spkstream.pipeline.diarization import SpeakerSegment


def read_cues(path, text):
    """(start, end, text) for each cue. FFmpeg converts any markup in the text to ASS overrides."""
    path.write_text(text, encoding="utf-8")
    with av.open(path) as container:
        return [
            (
                packet.pts / 1000,
                (packet.pts + packet.duration) / 1000,
                cue.ass.decode().split(",", 8)[8],
            )
            for packet in container.demux()
            if packet.size
            for cue in packet.decode()
        ]


@pytest.mark.parametrize(("suffix", "format_cues"), [("srt", format_srt), ("vtt", format_webvtt)])
def test_overlapping_segments_become_cues(tmp_path, suffix, format_cues):
    segments = [(0.5, 3.25, "Zoë Ng"), (2, 2.5, "2"), (3599.5, 36_000.125, "R&D")]
    assert read_cues(tmp_path / f"talk.{suffix}", format_cues(segments)) == segments


@pytest.mark.parametrize("name", ["<b>Ada</b>", "a --> b", "&lt;i&gt;"])
def test_webvtt_shows_markup_in_a_name_literally(tmp_path, name):
    assert read_cues(tmp_path / "talk.vtt", format_webvtt([(1, 2, name)])) == [(1, 2, name)]


@pytest.mark.parametrize("name", ["<b>Ada</b>", r"{\an8}Ada", r"a\Nb", "0:0:1,0 --> 0:0:2,0"])
def test_srt_shows_markup_in_a_name_in_fullwidth_characters(tmp_path, name):
    ((*_, text),) = read_cues(tmp_path / "talk.srt", format_srt([(1, 2, name)]))
    assert not set(text) & set("<>{}\\")
    assert unicodedata.normalize("NFKC", text) == name


def test_rounding_carries_into_the_hours():
    assert format_timestamp(3599.9996) == "01:00:00.000"


@given(st.lists(st.sampled_from(["Ada L", "Ada_L", "Ada_L_2", "<NA>", "Zoë", "#1"]), min_size=1))
def test_rttm_round_trips_with_one_label_for_each_speaker(tmp_path_factory, names):
    segments = [SpeakerSegment(index, index + 1.5, name) for index, name in enumerate(names)]
    text = format_rttm(segments, "my\ntalk")
    assert {len(line.split()) for line in text.splitlines()} == {10}
    (path := tmp_path_factory.getbasetemp() / "round-trip.rttm").write_text(text, encoding="utf-8")
    parsed = read_rttm(path, "my talk")
    assert [segment[:2] for segment in parsed] == [segment[:2] for segment in segments]
    labels = [segment.speaker for segment in parsed]
    assert len(set(labels)) == len(set(names)) == len(set(zip(labels, names, strict=True)))
