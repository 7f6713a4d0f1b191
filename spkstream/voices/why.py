"""Explains the decision on one turn, for the page and for `spkstream why`."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.audio.labelled import LabelledAudio
from spkstream.codec.decoding import read_audio
from spkstream.errors import SpkstreamError
from spkstream.events import GUEST
from spkstream.protocol.messages import Turn
from spkstream.scorers.explain import explain_speech
from spkstream.segmentation.speech import detect_speech
from spkstream.voices.manifest import Person
from spkstream.voices.store import VoiceStore
from spkstream.voices.unknown import Clip

MAX_ENROLMENT_SPEECH_S = 30.0
SHORT_TURN_S = 1.2
LOW_SNR_DB = 6.0
MIN_REPORTED_RATIO, MAX_REPORTED_RATIO = 2, 1000
_LABELS_BY_FAMILY = {
    "embedding": "Speaker model",
    "similarity": "Individual sounds",
    "nmd": "Speech without noise",
}
_SUBBAND_SCORERS = frozenset({"similarity", "similarity-subbands"})
_SUBBAND_FIELDS = "subband_edges_hz", "trust"
_NMD_FIELDS = "step_s", "band_centres_hz", "speech_db", "noise_db"


def explain_turn(
    turn: Turn, clip: Clip | None, store: VoiceStore, people: Sequence[Person]
) -> dict[str, Any]:
    """The fields that the `why` action adds to `turn`. Blocks.

    Args:
        turn: The turn to explain.
        clip: Its audio, or None if that is no longer in memory.
        store: Holds the recordings of `people`.
        people: Everyone enrolled.

    Returns:
        `summary`, from `summarise_turn`; and `explanation`, the fields of an `Explanation` that
        belong to a scorer of this turn, or None if there are none or the audio is gone or short.
    """
    field_names: list[str] = []
    if not _SUBBAND_SCORERS.isdisjoint(turn.evidence):
        field_names += _SUBBAND_FIELDS
    if "nmd" in map(_get_family, turn.evidence):
        field_names += _NMD_FIELDS
    explanation = None
    if clip and field_names:
        members = (person for person in people if person.name in turn.posteriors)
        likeliest = max(members, key=lambda person: turn.posteriors[person.name], default=None)
        if fields := explain_clip(clip, store, likeliest):
            explanation = {name: fields[name] for name in field_names}
    return {"summary": summarise_turn(turn), "explanation": explanation}


def summarise_turn(turn: Turn) -> dict[str, Any]:
    """The decision in plain words: its `reason`, `advice`, and the evidence on each of `people`.

    `people` is sorted by falling `probability`. `total` is the sum of the scorers' `log_odds`, in
    nats, against a guest.
    """
    names = sorted(next(iter(turn.evidence.values()), ()), key=lambda name: -turn.posteriors[name])
    advice = []
    if turn.end - turn.start < SHORT_TURN_S:
        advice.append("This was short. Two seconds of speech say much more.")
    if turn.snr_db < LOW_SNR_DB:
        advice.append("The speech was barely louder than the noise. A nearer microphone helps.")
    people = [_summarise_person(turn, name) for name in names]
    return {"reason": _describe_decision(turn), "advice": advice, "people": people}


def _summarise_person(turn: Turn, name: str) -> dict[str, Any]:
    scorers = [
        {"name": scorer, "label": _get_label(scorer, list(turn.evidence)), "log_odds": shares[name]}
        for scorer, shares in turn.evidence.items()
    ]
    total = sum(shares[name] for shares in turn.evidence.values())
    return {
        "name": name,
        "probability": turn.posteriors[name],
        "scorers": scorers,
        "total": round(total, 2),
        "verdict": _describe_log_odds(name, total),
    }


def _get_family(scorer: str) -> str:
    return scorer.partition("-")[0]


def _get_label(scorer: str, scorers: Sequence[str]) -> str:
    """A plain name for `scorer`, or its own name if another of `scorers` is of its family."""
    family = _get_family(scorer)
    is_unique = list(map(_get_family, scorers)).count(family) == 1
    return _LABELS_BY_FAMILY.get(family, scorer) if is_unique else scorer


def _describe_decision(turn: Turn) -> str:
    if turn.speaker is None:
        return "Nobody was likely enough, and no name is better than a wrong one."
    if turn.ignored:
        return "It matched a voice that is enrolled to be ignored."
    if turn.speaker == GUEST:
        return "It was more like a stranger than like anyone enrolled."
    return f"It was more like {turn.speaker} than like a stranger, or anyone else enrolled."


def _describe_log_odds(name: str, log_odds: float) -> str:
    if abs(log_odds) < math.log(MIN_REPORTED_RATIO):
        return f"It fits {name} about as well as a stranger."
    better, worse = (name, "a stranger") if log_odds > 0 else ("a stranger", name)
    if abs(log_odds) > math.log(MAX_REPORTED_RATIO):
        ratio = f"over {MAX_REPORTED_RATIO}"
    else:
        ratio = f"about {float(f'{math.exp(abs(log_odds)):.1g}'):.0f}"  # one significant digit
    return f"It fits {better} {ratio} times better than {worse}."


def explain_clip(clip: Clip, store: VoiceStore, person: Person | None) -> dict[str, Any] | None:
    """An `Explanation` against `person` as plain data, or None if `clip` is too short."""
    recordings = _load_enrolment(store, person) if person else []
    try:
        return asdict(explain_speech(clip.audio, clip.lead_s, recordings))
    except SpkstreamError:
        return None


def _load_enrolment(store: VoiceStore, person: Person) -> list[LabelledAudio]:
    """The first recordings of `person`, up to `MAX_ENROLMENT_SPEECH_S` of speech."""
    max_samples = round(2 * MAX_ENROLMENT_SPEECH_S * SAMPLE_RATE)
    recordings, speech_s = [], 0.0
    for recording in store.list_intact_recordings(person):
        if speech_s >= MAX_ENROLMENT_SPEECH_S:
            break
        labelled = detect_speech(read_audio(store.read_flac(person, recording))[:max_samples])
        if labelled.speech_mask.any():
            recordings.append(labelled)
        speech_s += recording.speech_s
    return recordings
