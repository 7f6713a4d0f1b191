"""Table 3 of McLaughlin et al., and why optimal subbands gain less here than in the paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.corpus import apply_band_pass, scale_level
from benchmarks.papers.baselines.oracle import compute_subband_snrs_db, mask_subbands
from benchmarks.papers.mclaughlin import (
    PLAIN,
    ROOM,
    SUBBANDS_ONLY,
    SUBSAMPLED,
    TelephoneCorpus,
    create_noise_mixer,
)
from benchmarks.papers.results import Table
from benchmarks.papers.trials import Clip, System, create_system, label_as_speech, run_trials
from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import SAMPLE_RATE, FloatArray, FrameSpan
from spkstream.scorers.similarity.backend import SimilarityBackend
from spkstream.scorers.similarity.features import (
    DELTA_CONTEXT_FRAMES,
    SUBBAND_COUNT,
    compute_streams,
    read_log_mel,
)
from spkstream.scorers.similarity.matching import AllSubbands
from spkstream.scorers.similarity.scorer import SimilarityGallery, UnweightedMatcher
from spkstream.scorers.similarity.subbands import OptimalSubbands

# centre in Hz, width in Hz, and how many subbands the paper's oracle drops
NOISES = ((656, 175, 1), (1031, 225, 2), (1265, 325, 3), (2156, 400, 3))
CORRUPTED_SNR_DB = 10
PAPER_ORACLE = "Oracle, as many subbands as the paper's"
FULL_ORACLE = "Oracle, every corrupted subband"
Score = Callable[[FloatArray], FloatArray]


def _read_clip_features(clip: Clip) -> FloatArray:
    span = clip.request.span
    return read_log_mel(
        clip.buffer, FrameSpan(span.start, span.end - DELTA_CONTEXT_FRAMES), SUBSAMPLED.edges_hz
    )


@dataclass(frozen=True)
class CentredMatcher:
    """A matcher that subtracts the whole clip's mean from every frame, so it is not causal."""

    score: Score
    mean: FloatArray

    def match_frames(
        self, buffer: FrameBuffer, segment: FrameSpan, log_mel: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        return UnweightedMatcher(self.score).match_frames(buffer, segment, log_mel - self.mean)


def _create_subband_system(score: Score, speaker_count: int, centred: bool) -> System:
    def system(clip: Clip) -> np.ndarray:
        matcher = (
            CentredMatcher(score, _read_clip_features(clip).mean(axis=0))
            if centred
            else UnweightedMatcher(score)
        )
        return create_system(SimilarityGallery(lambda: matcher, speaker_count, SUBSAMPLED))(clip)

    return system


def _estimate_selection_rates(models: Sequence[FloatArray], speaker: int, clip: Clip) -> np.ndarray:
    """How often equation 7 selects each subband, at the speaker's own best frame."""
    selector = OptimalSubbands([*models[speaker:], *models[:speaker]], SUBSAMPLED)
    return (
        selector.estimate_selection_rates(compute_streams(_read_clip_features(clip)[::20]))
        .reshape(-1, SUBBAND_COUNT)
        .mean(axis=0)
    )


def run_table_3(telephone_corpus: TelephoneCorpus, *, centred: bool = False) -> Table:
    table = Table(
        "The same, with each recording's mean spectrum removed"
        if centred
        else "McLaughlin, table 3: accuracy (%) in band noise at 0 dB, from 30 s of enrolment",
        [f"{centre} Hz, {width} wide" for centre, width, _ in NOISES],
    )
    backend = SimilarityBackend(PLAIN, SUBSAMPLED)
    enrolments = telephone_corpus.cut_enrolments(30)
    tests = telephone_corpus.cut_tests(5, 10)
    models = [backend.enrol_speaker([label_as_speech(audio)])["model"] for audio in enrolments]
    if centred:
        means = (
            _read_clip_features(Clip(label_as_speech(item[: 20 * SAMPLE_RATE]).audio)).mean(axis=0)
            for item in enrolments
        )
        models = [model - mean for model, mean in zip(models, means, strict=True)]
    else:
        table.paper = {
            SUBBANDS_ONLY: (68, 64, 46.2, 47.6),
            PAPER_ORACLE: (65.3, 60, 45.3, 48),
            PLAIN: (58.7, 51.6, 28.9, 28.9),
        }
    extra_systems = {} if centred else {ROOM: telephone_corpus.build_system(ROOM, SUBSAMPLED, 30)}
    plain = AllSubbands(models, SUBSAMPLED)
    system = partial(_create_subband_system, speaker_count=len(enrolments), centred=centred)
    speech = scale_level(np.concatenate(telephone_corpus.cut_enrolments(2)))
    white = np.random.default_rng(0).standard_normal(60 * SAMPLE_RATE)
    corrupted, selection_rates, top_fractions = [], [], []
    for centre, width, count in NOISES:
        noise = scale_level(apply_band_pass(white, (centre - width / 2, centre + width / 2)))
        snrs_db = compute_subband_snrs_db(speech, noise, SUBSAMPLED.edges_hz)
        make_clip = create_noise_mixer(noise, 0)
        corrupted.append(snrs_db < CORRUPTED_SNR_DB)
        systems = {
            SUBBANDS_ONLY: system(OptimalSubbands(models, SUBSAMPLED)),
            PAPER_ORACLE: system(mask_subbands(snrs_db <= np.sort(snrs_db)[count - 1], plain)),
            FULL_ORACLE: system(mask_subbands(corrupted[-1], plain)),
            PLAIN: system(plain),
        }
        table.add_column(
            run_trials(systems | extra_systems, tests, make_clip, f"Table 3, {centre} Hz")
        )
        clips = [make_clip(items[0]) for items in tests]
        decisions = [systems[PLAIN](clip).argmax() for clip in clips]
        top_fractions.append(np.bincount(decisions).max() / len(clips))
        if not centred:
            sample = range(0, len(clips), 4)
            selection_rates.append(
                np.mean(
                    [_estimate_selection_rates(models, index, clips[index]) for index in sample],
                    axis=0,
                )
            )
    table.findings += [
        table.format_comparison(SUBBANDS_ONLY, other)
        for other in (PAPER_ORACLE, FULL_ORACLE, PLAIN)
    ]
    table.findings.append(
        f"{PLAIN} gives {np.mean(top_fractions):.0%} of the clips to one speaker."
    )
    if not centred:
        rates, is_corrupted = np.array(selection_rates), np.array(corrupted)
        table.findings += [
            table.format_comparison(ROOM, FULL_ORACLE),
            f"The noises corrupt {', '.join(map(str, is_corrupted.sum(axis=1)))} subbands. "
            "At the true speaker's best frame, equation 7 keeps "
            f"{rates[is_corrupted].mean():.0%} of the corrupted "
            f"streams and {rates[~is_corrupted].mean():.0%} of the others.",
        ]
    return table
