"""One answer for one command or file: that of its main speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.events import GUEST, Answer
from spkstream.pipeline.batch import BatchScorer
from spkstream.scorers.protocol import Arrays
from spkstream.tracking.adaptation import VoiceAdaptation
from spkstream.tracking.decision import DecisionPolicy
from spkstream.tracking.model import ScoringModel, mix_adapted_llrs
from spkstream.tracking.statistics import FRAME_COUNT, compute_level_and_snr_db, is_whispered

# The voiceprint LLR above which segments are one voice: at the same level, and at another.
SAME_LEVEL_LLR, OTHER_LEVEL_LLR, SAME_LEVEL_DB = 0.0, 1.5, 6.0
MIN_VOICE_FRAMES = 35
MIN_SECOND_VOICE_FRAMES, MIN_SECOND_VOICE_SHARE = 80, 0.5
MAX_VOICES = 16


class RecogniserLike(Protocol):
    model: ScoringModel
    policy: DecisionPolicy


class Utterance:
    """Scores audio as it arrives. Ignored voices and clearly quieter speech do not count.

    With `start_s`, the utterance is known to run from there to the end, and what comes before is
    room noise. `adaptation` is a `Room.adaptation()`.
    """

    def __init__(
        self,
        recogniser: RecogniserLike,
        *,
        rate: int = SAMPLE_RATE,
        start_s: float | None = None,
        adaptation: Mapping[str, Arrays] | None = None,
    ) -> None:
        self._model, self._policy = recogniser.model, recogniser.policy
        self._scorer = BatchScorer(self._model, rate, start_s)
        voice_adaptation = VoiceAdaptation(self._model)
        voice_adaptation.restore_states(adaptation or {})
        references = voice_adaptation.list_references()
        self._adapted_indices = [reference.speaker for reference in references]
        self._adapted_table = self._model.build_voiceprint_table([r.voiceprint for r in references])

    def feed(self, samples: FloatArray) -> None:
        self._scorer.feed(samples)

    def finish(self) -> Answer:
        segments = [result.statistics for result in self._scorer.finish()]
        voiced = [statistics for statistics in segments if not is_whispered(statistics)]
        voices = self._select_main_voices(_group_voices(self._model, voiced))
        posteriors = [self._compute_posterior(voice) for voice in voices]
        threshold = self._policy.thresholds.utterance
        if not voices:
            posteriors = [self._compute_posterior(self._model.layout.create_zeros())]
        speakers = {self._policy.decide_speaker(each, threshold).speaker for each in posteriors}
        answer = self._policy.decide_speaker(np.mean(posteriors, axis=0), threshold)
        if voices and self._scorer.has_speech and len(speakers) == 1:
            return answer
        return replace(answer, speaker=None, ignored=False)

    def _compute_posterior(self, statistics: FloatArray) -> np.ndarray:
        model = self._model
        llrs = model.compute_llrs(statistics).astype(np.float64)
        if indices := self._adapted_indices:
            adapted = model.compare_voiceprints(statistics, self._adapted_table)
            llrs[indices] = mix_adapted_llrs(llrs[indices], adapted)
        return model.compute_posterior(llrs, model.strictness)

    def _select_main_voices(self, voices: list[FloatArray]) -> list[FloatArray]:
        """Return the main voice, and any others that are comparable to it."""
        if len(voices) < 2:
            return voices
        voices = [voice for voice in voices if voice[FRAME_COUNT] >= MIN_VOICE_FRAMES] or voices
        answers = [self._policy.decide_speaker(self._compute_posterior(v), 0) for v in voices]
        pairs = zip(voices, answers, strict=True)
        voices = [v for v, a in pairs if not (a.speaker == GUEST and a.ignored)] or voices
        min_level_db = max(map(_measure_level_db, voices)) - SAME_LEVEL_DB
        loud = [voice for voice in voices if _measure_level_db(voice) >= min_level_db]
        main, *others = sorted(loud, key=lambda voice: -voice[FRAME_COUNT])
        min_frames = max(MIN_SECOND_VOICE_FRAMES, MIN_SECOND_VOICE_SHARE * main[FRAME_COUNT])
        # Short segments of one voice may not match each other, so the short voices count together.
        short = [voice for voice in others if voice[FRAME_COUNT] < min_frames]
        others.append(sum(short, np.zeros_like(main)))
        return [main, *(voice for voice in others if voice[FRAME_COUNT] >= min_frames)]


def _measure_level_db(statistics: FloatArray) -> float:
    return compute_level_and_snr_db(statistics)[0]


def _group_voices(model: ScoringModel, segments: Sequence[FloatArray]) -> list[FloatArray]:
    """Pool the segments of each voice, longest first."""
    voices: list[FloatArray] = []
    for statistics in sorted(segments, key=lambda each: -each[FRAME_COUNT]):
        if voices:
            llrs = model.compare_voiceprints(statistics, model.build_voiceprint_table(voices))
            levels_db = np.array(list(map(_measure_level_db, voices)))
            is_level = np.abs(levels_db - _measure_level_db(statistics)) < SAME_LEVEL_DB
            margins = llrs - np.where(is_level, SAME_LEVEL_LLR, OTHER_LEVEL_LLR)
            if margins.max() > 0 or len(voices) == MAX_VOICES:
                voices[margins.argmax()] += statistics
                continue
        voices.append(statistics.copy())
    return voices
