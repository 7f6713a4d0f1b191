"""One room's tracker: segments in, events out."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from spkstream.audio.frame_buffer import FrameBuffer
from spkstream.audio.framing import FRAMES_PER_S, FloatArray
from spkstream.events import GUEST, Answer, Event, Posterior, Present, Turn
from spkstream.nn.batching import Task
from spkstream.scorers.protocol import Arrays
from spkstream.segmentation.segmenter import Segment
from spkstream.segmentation.stream import SegmentUpdate
from spkstream.tracking.activity import ActivityFilter
from spkstream.tracking.adaptation import RecentTurn, VoiceAdaptation
from spkstream.tracking.clustering import RETENTION_S, ClusterMemory, SpeakerCluster
from spkstream.tracking.decision import DecisionPolicy, Lead
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.observation import SpeakerObserver, compute_step_frames
from spkstream.tracking.statistics import FRAME_COUNT, compute_level_and_snr_db, is_whispered
from spkstream.tracking.turns import OpenTurn, TurnBuilder

PRESENCE_FRAMES, ADAPTATION_FRAMES = 250, 150
FULL_PRESENCE_FRAMES = 600  # less speech matches by chance more often, and needs a higher LLR
PRESENCE_INTERVAL_FRAMES = 300  # or someone who keeps talking could fade meanwhile
OVERLAP_SHARE = 0.5
EXPIRY_INTERVAL_S = 1.0


class Tracker:
    """`t` is the room's time in seconds, and `origin_s` the time of the stream's frame 0."""

    def __init__(self, model: ScoringModel, policy: DecisionPolicy) -> None:
        self.adapting, self.degradation_level = True, 0
        self._adaptation = VoiceAdaptation(model)
        self._turn_ids, self._guest_numbers = count(1), count(1)
        self._expiry_s = 0.0
        self.use_model(model, policy, 0.0)

    @property
    def is_speaking(self) -> bool:
        return self._turns.main is not None

    def use_model(self, model: ScoringModel, policy: DecisionPolicy, origin_s: float) -> None:
        """No turn may be open. Clusters hold scores for the old speakers, so they are dropped."""
        self._model, self._policy, self._memory = model, policy, ClusterMemory(model)
        self._adaptation.use_model(model)
        for turn in self._adaptation.recent_turns.values():
            turn.cluster = None
        self._update_references()
        self.start_stream(origin_s)

    def start_stream(self, origin_s: float) -> None:
        """No turn may be open."""
        model, self._origin_s = self._model, origin_s
        self._observer = SpeakerObserver(model, self._memory)
        self._turns = TurnBuilder(self._turn_ids.__next__)
        self._filter = ActivityFilter(len(model.speakers), model.strictness)
        self._lead, self._lead_frame = Lead(), 0
        self._is_confident, self._last_speech_s = False, math.inf

    def process_update(
        self, buffer: FrameBuffer, update: SegmentUpdate, t: float
    ) -> Task[list[Event]]:
        events: list[Event] = []
        for segment in update.segments:
            if self._observer.is_due(segment, self.degradation_level):
                events += yield from self._process_segment(buffer, update, segment, t)
        turns = self._turns
        is_open = turns.main is not None and turns.main.latest_statistics is not None
        events += self._report_turns(
            turns.end_turns(buffer.frame_count, is_segment_open=is_open), t
        )
        self.expire_memory(t)
        return events

    def expire_memory(self, t: float) -> None:
        if t >= self._expiry_s:
            self._expiry_s = t + EXPIRY_INTERVAL_S
            self.forget_recent_speech(before_s=self._expiry_s - RETENTION_S)

    def end_turns(self, t: float) -> list[Event]:
        """No segment may be open."""
        return self._report_turns(self._turns.end_turns(math.inf, is_segment_open=False), t)

    def forget_recent_speech(self, before_s: float = math.inf) -> None:
        self._memory.remove_clusters(before_s)
        if self._last_speech_s < before_s and not self.is_speaking:
            self.start_stream(self._origin_s)  # the scorers still hold the last segment
        if self._adaptation.retire_turns(before_s):
            self._update_references()

    def export_adaptation(self) -> dict[str, Arrays]:
        return self._adaptation.export_states()

    def restore_adaptation(self, states: Mapping[str, Arrays]) -> None:
        self._adaptation.restore_states(states)
        self._memory.remove_clusters(math.inf)
        self._update_references()

    def label_turn(self, turn_id: int, voice_id: str | None, *, is_corrected: bool) -> bool:
        """Set or remove a user's label. Returns False if the turn or the voice is unknown."""
        voice_ids = [*(speaker.id for speaker in self._model.speakers), None]
        turn = self._adaptation.recent_turns.get(turn_id)
        if turn is None or voice_id not in voice_ids:
            return False
        if turn.is_marked_guest:  # later clusters may have inherited the mark
            for cluster in self._memory.clusters:
                cluster.is_guest = False
        turn.is_corrected, turn.corrected_id = is_corrected, voice_id
        # A member's name is only evidence for a cluster, since a similar guest may share it.
        for other in self._adaptation.recent_turns.values():
            if other.is_marked_guest and other.cluster:
                other.cluster.resolve().is_guest = True
        self._update_references()
        return True

    def _process_segment(
        self, buffer: FrameBuffer, update: SegmentUpdate, segment: Segment, t: float
    ) -> Task[list[Event]]:
        turns, frame, self._last_speech_s = self._turns, buffer.frame_count, t
        observation = yield from self._observer.observe_segment(
            buffer, segment, update, t, self.degradation_level, self._filter.uncertainty
        )
        posterior, activity = yield from self._filter.update(observation)
        is_published = update.is_speaking and not segment.closed
        is_after_pause = frame - self._lead_frame > compute_step_frames(self.degradation_level)
        if turns.main is None or (is_published and is_after_pause):
            self._lead = Lead()  # after a pause, anyone may be speaking
        answer, lead = self._policy.decide_live_speaker(posterior, self._lead)
        # A noise that passes the VAD can resemble anyone, and a whisper resembles nobody.
        self._is_confident = segment.is_confident or (self._is_confident and self.is_speaking)
        is_judged = self._is_confident and not segment.is_whispered
        if not is_judged:
            answer, lead = replace(answer, speaker=None, ignored=False), Lead()
        if is_published:
            self._lead, self._lead_frame = lead, frame
        elif segment is not update.segments[-1]:
            answer = turns.find_answer(segment.span.end) or answer
        ended = turns.add_segment(segment, observation, answer, frame, is_judged=is_judged)
        events = self._report_turns(ended, t)
        if turns.main and segment.closed:
            events += self._report_presence(turns.main, t, is_final=False)
        elif turns.main and is_published:
            speakers, by_name = self._policy.list_speakers(activity, answer.speaker)
            speakers = speakers if is_judged else ()
            turns.add_overlap(speakers, by_name, observation.statistics, frame)
            level_db, snr_db = compute_level_and_snr_db(turns.main.sum_statistics())
            posterior_event = Posterior(
                speaker=answer.speaker,
                posteriors=answer.posteriors,
                ignored=answer.ignored,
                t=t,
                turn_id=turns.main.id,
                overlap=len(speakers) > 1 or segment.overlap_share > OVERLAP_SHARE,
                level_db=level_db,
                snr_db=snr_db,
                speakers=speakers,
                activity=by_name,
                guest_id=self._get_guest_id(answer, observation.cluster or turns.main.cluster),
            )
            events.append(posterior_event)
        return events

    def _update_references(self) -> None:
        self._memory.set_references(self._adaptation.list_references())

    def _get_guest_id(self, answer: Answer, cluster: SpeakerCluster | None) -> str | None:
        if answer.speaker != GUEST or answer.ignored or cluster is None:
            return None
        cluster = cluster.resolve()
        if cluster.guest_id is None:
            cluster.guest_id = next(self._policy.generate_guest_ids(self._guest_numbers))
        return cluster.guest_id

    def _report_turns(self, turns: list[OpenTurn], t: float) -> list[Event]:
        events: list[Event] = []
        for turn in turns:
            statistics = turn.sum_statistics()
            contributions = self._model.compute_contributions(statistics).astype(float)
            answer = turn.answer = self._decide_turn(turn, statistics, contributions.sum(axis=0))
            if not self._turns.trim_turn(turn):
                continue
            events += self._report_presence(turn, t, is_final=True)
            level_db, snr_db = compute_level_and_snr_db(statistics)
            rows = contributions.round(3).tolist()
            evidence = {
                scorer: {name: row[index] for name, index in self._policy.indices.items()}
                for scorer, row in zip(self._model.scorer_names, rows, strict=True)
            }
            turn_event = Turn(
                speaker=answer.speaker,
                posteriors=answer.posteriors,
                ignored=answer.ignored,
                t=t,
                turn_id=turn.id,
                start=min(t, self._origin_s + turn.start / FRAMES_PER_S),
                end=min(t, self._origin_s + turn.end / FRAMES_PER_S),
                level_db=level_db,
                snr_db=snr_db,
                evidence=evidence,
                guest_id=self._get_guest_id(answer, turn.cluster),
            )
            events.append(turn_event)
            self._remember_turn(turn, statistics, t)
        return events

    def _decide_turn(self, turn: OpenTurn, statistics: FloatArray, llrs: np.ndarray) -> Answer:
        """A turn that only talked over another has no segment, and keeps its answer."""
        if not turn.judged_segments:
            return turn.answer
        if is_whispered(statistics):
            return replace(turn.answer, speaker=None, ignored=False)
        pooled = self._model.compute_posterior(llrs, self._model.strictness)
        return self._policy.decide_turn(turn.judged_segments, pooled)

    def _report_presence(self, turn: OpenTurn, t: float, *, is_final: bool) -> list[Event]:
        speaker = turn.answer.speaker
        if (
            speaker is None
            or turn.answer.ignored
            or not (is_final or turn.end >= turn.presence_due)
        ):
            return []
        if speaker != turn.present_speaker and not self._is_present(turn, speaker):
            return []
        turn.present_speaker, turn.presence_due = speaker, turn.end + PRESENCE_INTERVAL_FRAMES
        return [Present(t=t, turn_id=turn.id, speaker=speaker)]

    def _is_present(self, turn: OpenTurn, speaker: str) -> bool:
        """Presence outlasts the turn, so it rests on the enrolments, not on what was learnt."""
        if not turn.closed_statistics:
            return False
        statistics, thresholds = turn.sum_statistics(), self._policy.thresholds
        if statistics[FRAME_COUNT] < PRESENCE_FRAMES or is_whispered(statistics):
            return False
        llrs = self._model.compute_llrs(statistics)
        if speaker == GUEST:
            return bool(llrs.max(initial=-math.inf) <= thresholds.guest_presence_llr)
        return self._verify_speaker(turn, statistics, llrs, self._policy.indices[speaker])

    def _verify_speaker(
        self, turn: OpenTurn, statistics: FloatArray, llrs: FloatArray, index: int
    ) -> bool:
        """Whether the enrolment of speaker `index` accepts all that is known of the voice.

        `llrs` are those of `statistics`.
        """
        llr = llrs[index]
        cluster = turn.cluster and turn.cluster.resolve()
        if llr > 0 and cluster and cluster.statistics[FRAME_COUNT] > statistics[FRAME_COUNT]:
            statistics, llr = cluster.statistics, cluster.llrs[index]
        margin = max(0, FULL_PRESENCE_FRAMES / statistics[FRAME_COUNT] - 1)
        return bool(llr >= self._policy.thresholds.presence_llr + margin)

    def _remember_turn(self, turn: OpenTurn, statistics: FloatArray, t: float) -> None:
        model, adapted_id = self._model, None
        if turn.clean_statistics:
            statistics = sum(turn.clean_statistics[1:], turn.clean_statistics[0])
            if self.adapting and statistics[FRAME_COUNT] >= ADAPTATION_FRAMES:
                adapted_id = self._find_adapted_voice(turn, statistics)
        voiceprint = statistics[: model.layout.voiceprint_size].copy()
        self._adaptation.add_turn(turn.id, RecentTurn(voiceprint, t, turn.cluster, adapted_id))
        if adapted_id:
            self._update_references()

    def _find_adapted_voice(self, turn: OpenTurn, statistics: FloatArray) -> str | None:
        """The enrolment alone must accept the whole turn, and no segment may speak against it."""
        model, policy = self._model, self._policy
        if turn.answer.ignored:
            indices = policy.ignored_indices
        else:
            indices = [
                index for name, index in policy.indices.items() if name == turn.answer.speaker
            ]
        for index in indices:
            llrs = model.compute_llrs(statistics)
            if (
                llrs[index] >= policy.thresholds.adaptation_llr
                and self._verify_speaker(turn, statistics, llrs, index)
                and all(model.compute_llrs(part)[index] > -1 for part in turn.clean_statistics)
            ):
                return model.speakers[index].id
        return None
