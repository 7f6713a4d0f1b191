"""Plays scenes through the pipeline, and labels the inputs of the fusion."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, HOP_SAMPLES, BoolArray, FloatArray, FrameSpan
from spkstream.calibration.domain_shift import DomainShift
from spkstream.calibration.households import MAX_SCENE_S, Household, Scene, draw_scene
from spkstream.calibration.noise import draw_log_uniform
from spkstream.calibration.simulation import TAIL_FRAMES, SceneSimulator
from spkstream.nn.batching import run_task
from spkstream.pipeline.batch import BatchScorer
from spkstream.scorers.protocol import Backend, ScoringRequest
from spkstream.segmentation.stream import SegmentStream
from spkstream.tracking.ensemble import ScorerEnsemble
from spkstream.tracking.fusion import (
    BASE_TERM_COUNT,
    LAG_MEASURE,
    ScoreFusion,
    compute_quality_measures,
)
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.statistics import FRAME_COUNT

BLOCK_SHARE, OPEN_SEGMENT_SHARE, SUBSAMPLED_SHARE = 0.15, 0.15, 0.15
MAX_OTHER_SPEECH_SHARE = 0.15
SCENES_PER_HOUSEHOLD = 2
SHIFTS_PER_SCENE, SHIFTED_SHARE = 5, 0.25
CLIP_RANGE_S, CLIPS_PER_SPEAKER = (0.6, 6), 2


class Trial(NamedTuple):
    kind: str
    """The set of fusion weights that it trains."""
    measures: FloatArray
    """(scorers, MEASURE_COUNT)"""
    terms: FloatArray
    """(scorers, terms, candidates)"""
    label: int
    """The index of the candidate who spoke; the number of candidates if none did."""
    other_prior: float
    """The scene's prior that no candidate spoke, so that the weights give LLRs for any scene."""
    frame_count: float
    source: str
    """`stream`, `pool` or `clip`."""


class TrialCollector:
    def __init__(
        self, simulator: SceneSimulator, scene: Scene, backends: Sequence[Backend]
    ) -> None:
        self._simulator, self._scene, self._rng = simulator, scene, simulator.rng
        no_fusion = ScoreFusion({})
        self._model = ScoringModel(backends, scene.members, no_fusion)
        self._guest_share = float(np.mean(np.equal(scene.labels, len(scene.members))))
        self._shift_rng = self._rng.spawn(1)[0]
        self._shifts = [
            DomainShift(self._shift_rng, scene, ScoringModel(backends, scene.members, no_fusion))
            for _ in range(SHIFTS_PER_SCENE)
        ]

    def collect_clips(self) -> Iterator[Trial]:
        """Commands and files, as `Utterance` scores them."""
        simulator, scene, rng = self._simulator, self._scene, self._rng
        for index, speech in enumerate(scene.speech):
            for _ in range(CLIPS_PER_SPEAKER):
                frame_count = int(draw_log_uniform(rng, *CLIP_RANGE_S) * FRAMES_PER_S)
                start = rng.integers(max(1, len(speech.frames) - frame_count))
                clip = speech.select_frames(slice(start, start + frame_count))
                wet = simulator.reverberate(clip, simulator.choose(scene.channel.impulse_responses))
                lead = simulator.choose([0, 10, 50, 150]) * HOP_SAMPLES
                audio = simulator.record(np.pad(wet, (lead, 0)), scene.channel)
                scorer = BatchScorer(self._model)
                scorer.feed(audio[: len(audio) - rng.integers(TAIL_FRAMES) * HOP_SAMPLES])
                if results := scorer.finish():
                    segments = [result.statistics for result in results]
                    yield self._create_trial("speaker", segments, index, "clip")

    def collect_conversation(self, audio: FloatArray, speech_masks: BoolArray) -> Iterator[Trial]:
        """Blocks, growing segments and pools of segments, as a `Room` scores them."""
        rng, stream, ensemble = self._rng, SegmentStream(), ScorerEnsemble(self._model)
        buffer, history = stream.frame_buffer, defaultdict[int, list[FloatArray]](list)
        for update in stream.process_recording([audio]):
            for segment in update.segments:
                subsample = segment.span.start % 100 < 100 * SUBSAMPLED_SHARE
                request = ScoringRequest(segment.span, segment.closed, subsample)
                whole = run_task(ensemble.score_segment(buffer, segment, request))
                samples = []
                if segment.closed or rng.random() < OPEN_SEGMENT_SHARE:
                    samples.append(("speaker", whole, segment.span))
                if not segment.closed and rng.random() < BLOCK_SHARE:
                    span = FrameSpan(max(0, segment.span.end - 20), segment.span.end)
                    samples.append(("block", ensemble.score_latest_block(buffer), span))
                for kind, statistics, span in samples:
                    index = _find_speaker(speech_masks, span)
                    if index is None or not statistics[self._model.layout.frame_counts].any():
                        continue
                    yield self._create_trial(kind, [statistics], index, "stream")
                    yield from self._compare_with_history(statistics, index, history)
                    if segment.closed:
                        history[index].append(statistics)
                        latest = history[index][-rng.integers(2, 12) :]
                        if len(latest) > 1:
                            yield self._create_trial("speaker", latest, index, "pool")
                            earlier = {**history, index: history[index][: -len(latest)]}
                            yield from self._compare_with_history(np.sum(latest, 0), index, earlier)

    def _create_trial(
        self, kind: str, segments: Sequence[FloatArray], index: int, source: str
    ) -> Trial:
        model = self._model
        if kind == "speaker" and self._shift_rng.random() < SHIFTED_SHARE:
            shift = self._shifts[self._shift_rng.integers(SHIFTS_PER_SCENE)]
            model, segments = shift.model, [shift.shift_statistics(s, index) for s in segments]
        statistics = np.sum(segments, axis=0)
        measures = compute_quality_measures(model.layout, statistics)
        label, count = self._scene.labels[index], statistics[FRAME_COUNT]
        terms = model.compute_terms(statistics)
        terms = terms[:, :BASE_TERM_COUNT] if kind == "block" else terms
        return Trial(kind, measures, terms, label, self._guest_share, count, source)

    def _compare_with_history(
        self, statistics: FloatArray, index: int, history: dict[int, list[FloatArray]]
    ) -> Iterator[Trial]:
        """The candidates are random pools of each speaker's earlier segments."""
        rng, model = self._rng, self._model
        speakers = [speaker for speaker, segments in history.items() if segments]
        if speakers:
            pools = [np.sum(history[s][: rng.integers(1, 12)], axis=0) for s in speakers]
            terms = model.compute_voiceprint_terms(statistics, model.build_voiceprint_table(pools))
            measures = compute_quality_measures(model.layout, statistics)
            label = speakers.index(index) if index in speakers else len(speakers)
            other_prior = 1 - len(speakers) / len(self._scene.speech)
            count = statistics[FRAME_COUNT]
            yield Trial("voiceprint", measures, terms, label, other_prior, count, "stream")


def collect_trials(
    simulator: SceneSimulator, household: Household, backends: Sequence[Backend]
) -> list[Trial]:
    trials: list[Trial] = []
    for _ in range(SCENES_PER_HOUSEHOLD):
        scene = draw_scene(simulator, household)
        conversation = simulator.simulate_conversation(scene.speech, scene.channel, MAX_SCENE_S)
        audio = simulator.record(conversation.audio, scene.channel)
        collector = TrialCollector(simulator, scene, backends)
        trials += collector.collect_conversation(audio, conversation.speech_masks)
        trials += collector.collect_clips()
    return trials


def mask_measures(trials: Sequence[Trial], measures: Sequence[int]) -> list[Trial]:
    """Return `trials` with `measures` set to zero, so that a fit gives them no weight."""
    mask = ~np.isin(np.arange(trials[0].measures.shape[-1]), measures)
    return [trial._replace(measures=trial.measures * mask) for trial in trials]


def remove_lag(trials: Sequence[Trial]) -> list[Trial]:
    """Return `trials` as a mix without the speaker network sees them: no other scorer lags."""
    return mask_measures(trials, [LAG_MEASURE])


def _find_speaker(speech_masks: BoolArray, span: FrameSpan) -> int | None:
    """Return who speaks in `span`, unless it is nobody or several."""
    counts = speech_masks[:, span.start : span.end].sum(axis=1)
    is_single = counts.sum() - counts.max() <= MAX_OTHER_SPEECH_SHARE * counts.max()
    return int(counts.argmax()) if is_single and counts.max() > span.frame_count / 4 else None
