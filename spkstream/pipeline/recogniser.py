"""The enrolled voices, ready to be recognised."""

from collections.abc import Sequence
from typing import Self

from spkstream.audio.framing import FRAMES_PER_S, FloatArray
from spkstream.errors import SpkstreamError
from spkstream.events import GUEST, Answer
from spkstream.pipeline.utterance import Utterance
from spkstream.scorers.protocol import Backend
from spkstream.segmentation.speech import detect_speech
from spkstream.tracking.decision import DecisionPolicy, load_thresholds
from spkstream.tracking.fusion import ScoreFusion
from spkstream.tracking.model import EnrolledSpeaker, ScoringModel


class Voice(EnrolledSpeaker):
    @classmethod
    def learn(
        cls,
        name: str,
        recordings: Sequence[FloatArray],
        methods: Sequence[Backend],
        *,
        ignored: bool = False,
    ) -> Self:
        """Enrol a voice from 16 kHz audio, storing nothing."""
        speech = [each for each in map(detect_speech, recordings) if each.speech_mask.any()]
        speech_s = sum(int(each.speech_mask.sum()) for each in speech) / FRAMES_PER_S
        if speech_s < 1:
            raise SpkstreamError(f"Found {speech_s:.1f} s of speech for {name}. Give 2 s or more.")
        models = {backend.name: backend.enrol_speaker(speech) for backend in methods}
        return cls(id=name, name=name, speaker_models=models, speech_s=speech_s, ignored=ignored)


class Recogniser:
    """It never changes, so any number of rooms and threads can share one.

    `strictness` is added to the log odds of a guest: above 0, fewer guests are named and more
    members are missed.
    """

    def __init__(
        self,
        methods: Sequence[Backend],
        voices: Sequence[Voice],
        *,
        strictness: float = 0.0,
        calibration: ScoreFusion | None = None,
    ) -> None:
        self.backends, self.voices = tuple(methods), tuple(voices)
        self.names = tuple(voice.name for voice in voices if not voice.ignored)
        if len({GUEST, *(voice.name for voice in voices)}) <= len(voices):
            raise SpkstreamError("Each voice needs a name of its own, other than `guest`.")
        self.scorers = tuple(backend.name for backend in methods)
        self.model = ScoringModel(methods, self.voices, calibration or ScoreFusion(), strictness)
        self.policy = DecisionPolicy(self.voices, load_thresholds(self.model.fusion_names))

    def identify(self, audio: FloatArray, *, start_s: float | None = None) -> Answer:
        """Score 16 kHz audio as one utterance; see `Utterance`."""
        utterance = Utterance(self, start_s=start_s)
        utterance.feed(audio)
        return utterance.finish()
