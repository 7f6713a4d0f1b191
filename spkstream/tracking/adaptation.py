"""How each enrolled voice sounds in one room, from sure turns and from users' corrections."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spkstream.audio.framing import FRAMES_PER_S, FloatArray
from spkstream.scorers.protocol import Arrays
from spkstream.tracking.clustering import Reference, SpeakerCluster
from spkstream.tracking.migration import migrate_embedding
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.statistics import FRAME_COUNT, LOG_SNR, QUALITY_SIZE

MAX_STORED_FRAMES = 60 * FRAMES_PER_S
MAX_RECENT_TURNS = 1000
DURATION_KEY, SNR_KEY = "known_s", "mean_log_snr"
TYPICAL_LOG_SNR = 3.0  # version 0.2 stored none


@dataclass
class RecentTurn:
    voiceprint: FloatArray
    end_s: float
    cluster: SpeakerCluster | None
    adapted_id: str | None
    """The voice that it surely was."""
    is_corrected: bool = False
    corrected_id: str | None = None
    """None for a guest."""

    @property
    def is_marked_guest(self) -> bool:
        return self.is_corrected and self.corrected_id is None

    @property
    def voice_id(self) -> str | None:
        return self.corrected_id if self.is_corrected else self.adapted_id


class VoiceAdaptation:
    """One voiceprint for each voice. Recent turns stay apart, so that they can be relabelled."""

    def __init__(self, model: ScoringModel) -> None:
        self._model = model
        self._stored: dict[str, FloatArray] = {}
        self.recent_turns: dict[int, RecentTurn] = {}

    def use_model(self, model: ScoringModel) -> None:
        """Keep what the new model's scorers can still read."""
        if model.scorer_versions == self._model.scorer_versions:
            self._model = model
        else:
            states, self._model = self.export_states(), model
            self.restore_states(states)

    def add_turn(self, turn_id: int, turn: RecentTurn) -> None:
        self.recent_turns[turn_id] = turn
        if len(self.recent_turns) > MAX_RECENT_TURNS:
            self._retire_turn(next(iter(self.recent_turns)))

    def retire_turns(self, before_s: float) -> bool:
        """Forget earlier turns, keeping only their part in a voice. Returns whether any were."""
        expired = [key for key, turn in self.recent_turns.items() if turn.end_s < before_s]
        for turn_id in expired:
            self._retire_turn(turn_id)
        return bool(expired)

    def list_references(self) -> list[Reference]:
        speakers, totals = self._model.speakers, self._sum_voiceprints()
        corrected_ids = {t.corrected_id for t in self.recent_turns.values() if t.is_corrected}
        references = [
            Reference(totals[speaker.id], index, speaker.id in corrected_ids)
            for index, speaker in enumerate(speakers)
            if speaker.id in totals
        ]
        return references + [
            Reference(turn.voiceprint, len(speakers))
            for turn in self.recent_turns.values()
            if turn.is_marked_guest
        ]

    def export_states(self) -> dict[str, Arrays]:
        """By voice id. Each scorer's part is filed under its version."""
        model, states = self._model, {}
        totals = self._sum_voiceprints()
        for voice_id in (speaker.id for speaker in model.speakers if speaker.id in totals):
            total = totals[voice_id]
            state = {
                model.scorer_versions[scorer]: np.append(
                    total[QUALITY_SIZE + scorer], total[model.layout.embeddings[scorer]]
                )
                for scorer in model.embedding_galleries
            }
            duration_s = np.array(total[FRAME_COUNT] / FRAMES_PER_S)
            log_snr = np.array(total[LOG_SNR] / total[FRAME_COUNT])
            states[voice_id] = state | {DURATION_KEY: duration_s, SNR_KEY: log_snr}
        return dict(states)

    def restore_states(self, states: Mapping[str, Arrays]) -> None:
        """Replace all that was learnt. Parts of another scorer version are learnt again."""
        voiceprints = {voice_id: self._read_state(state) for voice_id, state in states.items()}
        self._stored = {key: value for key, value in voiceprints.items() if value[FRAME_COUNT]}
        self.recent_turns = {}

    def _read_state(self, state: Arrays) -> FloatArray:
        model = self._model
        voiceprint = np.zeros(model.layout.voiceprint_size, np.float32)
        frame_count = float(state.get(DURATION_KEY, 0)) * FRAMES_PER_S
        for scorer in model.embedding_galleries:
            if (part := state.get(model.scorer_versions[scorer])) is None:
                embedding = migrate_embedding(state, model.scorer_versions[scorer])
                part = None if embedding is None else np.append(1, embedding) * frame_count
            if part is not None:
                voiceprint[FRAME_COUNT] = frame_count
                voiceprint[LOG_SNR] = float(state.get(SNR_KEY, TYPICAL_LOG_SNR)) * frame_count
                voiceprint[QUALITY_SIZE + scorer] = part[0]
                voiceprint[model.layout.embeddings[scorer]] = part[1:]
        return voiceprint

    def _sum_voiceprints(self) -> dict[str, FloatArray]:
        totals = dict(self._stored)
        for turn in self.recent_turns.values():
            _add_turn(totals, turn)
        return totals

    def _retire_turn(self, turn_id: int) -> None:
        _add_turn(self._stored, self.recent_turns.pop(turn_id))


def _add_turn(totals: dict[str, FloatArray], turn: RecentTurn) -> None:
    if turn.voice_id is not None and turn.voiceprint[FRAME_COUNT]:
        total = totals.get(turn.voice_id, 0) + turn.voiceprint
        totals[turn.voice_id] = total * min(1, MAX_STORED_FRAMES / total[FRAME_COUNT])
