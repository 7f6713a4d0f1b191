import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.audio import make_conversation, write_wav
from spkstream import Answer, SpkstreamError
from spkstream.evaluation import metrics
from spkstream.evaluation.rttm import read_rttm
from spkstream.evaluation.trials import Trial, map_labels
from spkstream.pipeline.diarization import SpeakerSegment

LINE = "SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>"


def make_trial(reference, answer, ada):
    return Trial(reference, Answer(speaker=answer, posteriors={"Ada": ada, "guest": 1 - ada}), 0, 1)


def test_the_metrics_equal_hand_computed_values():
    trials = [
        make_trial("Ada", "Ada", 0.95),
        make_trial("Ada", None, 0.65),
        make_trial("guest", "Ada", 0.95),
    ]
    assert list(metrics.compute_error_rates(trials).values()) == [50, 0, 100, 0]
    assert metrics.count_confusions(trials, ["Ada"])["Ada"] == {"Ada": 1, "guest": 0, "none": 1}
    alarms, misses = metrics.compute_det_curve(trials)
    assert (alarms.tolist(), misses.tolist()) == ([1, 1, 0], [0, 0.5, 1])
    assert metrics.compute_calibration_error(trials) == pytest.approx((2 * 0.45 + 0.35) / 3)


def test_labels_match_names_as_people_type_them():
    references = map_labels(["ada_l", "ZOE\u0308", "Bob"], ["Ada L", "Zoë"])
    assert list(references.values()) == ["Ada L", "Zoë", "guest"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("space", "newline", "start"), [(" ", "\n", "1.5"), ("\t", "\r\n", "1,5")])
def test_an_rttm_file_reads_however_it_was_saved(tmp_path, encoding, space, newline, start):
    lines = [";; a note", LINE.format("talk", start, 2, "Zoë Ng").replace(" ", space), ""]
    (path := tmp_path / "talk.rttm").write_bytes(newline.join(lines).encode(encoding))
    assert read_rttm(path, "renamed") == [SpeakerSegment(1.5, 3.5, "Zoë Ng")]


def test_a_mistyped_line_raises_with_its_line_number(tmp_path):
    line = LINE.format("talk", 1, 2, "Ada")
    (path := tmp_path / "talk.rttm").write_text(f"{line}\n{line.replace('SPEAKER', 'SPEKER')}")
    with pytest.raises(SpkstreamError, match="line 2"):
        read_rttm(path, "talk")


@given(st.lists(st.sampled_from(["SPEAKER", "a", "1", "-1", "nan", "<NA>", "\n"]), max_size=30))
def test_any_rttm_text_gives_segments_or_a_message(tmp_path_factory, words):
    (path := tmp_path_factory.getbasetemp() / "any.rttm").write_text("SPEAKER " + " ".join(words))
    try:
        segments = read_rttm(path, "a")
    except SpkstreamError as error:
        assert "any.rttm" in str(error)
    else:
        assert all(0 <= segment.start <= segment.end and segment.speaker for segment in segments)


def test_a_recording_is_evaluated_and_drawn(corpus_installation, corpus):
    write_wav(
        corpus_installation.directory / "talk.wav", make_conversation(corpus, "Ada", "guest", "Ben")
    )
    turns = ((1.5, "ada"), (7, "$Visitor$"), (12.5, "Ada"))
    lines = (LINE.format("talk", start, 4, name) for start, name in turns)
    (corpus_installation.directory / "talk.rttm").write_text("\n".join(lines))
    (result,) = corpus_installation.run_json("evaluate", "talk.wav", "--plot", "talk.png")
    assert result["guests"] == ["$Visitor$"]
    assert result["confusions"]["Ada"] == {"Ada": 1, "Ben": 1, "guest": 0, "none": 0}
    assert list(result["percent"].values()) == [50, 50, 0, 100]
    assert (corpus_installation.directory / "talk.png").read_bytes().startswith(b"\x89PNG")


def test_labelled_files_are_evaluated(corpus_installation, corpus):
    for name in ("Ben", "guest"):
        write_wav(
            corpus_installation.directory / "labelled" / name / "one.wav",
            make_conversation(corpus, name),
        )
    lines = [line.split() for line in corpus_installation.run("evaluate", "labelled").splitlines()]
    assert ["members", "missed", "0.0%"] in lines
    assert ["Ben", "0", "1", "0", "0"] in lines
