"""Simulated households, whose members and guests often share a domain and a channel."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from spkstream.audio.augmentation import change_speed
from spkstream.audio.framing import FRAMES_PER_S, HOP_SAMPLES, FloatArray
from spkstream.calibration.corpus import CleanSpeech, Speaker
from spkstream.calibration.effects import shift_voice
from spkstream.calibration.noise import Generator, draw_log_uniform
from spkstream.calibration.simulation import Channel, SceneSimulator
from spkstream.errors import SpkstreamError
from spkstream.pipeline.recogniser import Voice
from spkstream.scorers.protocol import Backend

ENROLLED_COUNT, LARGE_ENROLLED_COUNT, LARGE_SHARE = 7, 20, 0.03
VISITOR_COUNT = 5  # never enrolled
MEMBER_COUNTS, GUEST_COUNTS = (1, 2, 3, 4, 5, 5, 7), (0, 0, 1, 2, 3, 4)
TALKING_MEMBER_COUNTS = (0, 1, 2, 2, 3, 3, 5, 5, 5, 5)
SHARED_DOMAIN_SHARE, SHARED_CHANNEL_SHARES = 0.75, (0, 0, 0, 0, 0.5, 1, 1, 1)
ENROLMENT_DURATIONS_S = (4, 10, 20, 20, 30)
MIN_ENROLMENT_SNR_DB = 12
MAX_SPEECH_FRAMES, MAX_SCENE_S = 30 * FRAMES_PER_S, 70
# One recording does not show how a voice differs between days, so that is simulated.
PITCH_DEVIATION, FORMANT_DEVIATION, VARIED_SHARE, RAISED_SHARE = 0.06, 0.015, 0.7, 0.08
REVERSED_SHARE = 0.06  # reversed speech stands in for a language that no network has heard


class Household(NamedTuple):
    channel: Channel
    is_enrolled_there: bool
    voices: list[Voice]
    speech: list[CleanSpeech]
    """What each of `voices` says later, and then what each visitor says."""


class Scene(NamedTuple):
    members: list[Voice]
    channel: Channel
    speech: list[CleanSpeech]
    labels: list[int]
    """For each of `speech`, the index in `members`, or `len(members)` for a guest."""


def _draw_pitch(rng: Generator, mean_log: float = 0) -> float:
    """Return a factor for the pitch of the same voice on another day."""
    return round(float(np.exp(rng.normal(mean_log, PITCH_DEVIATION))), 2)


def split_speech(simulator: SceneSimulator, speaker: Speaker) -> tuple[FloatArray, FloatArray]:
    """Return audio to enrol from, and other audio to be recognised."""
    rng, sessions = simulator.rng, list(speaker.sessions)
    if len(sessions) > 1 and rng.random() < 0.8:
        enrolment = sessions.pop(0 if rng.random() < 0.7 else rng.integers(len(sessions)))
        others = [sessions[index] for index in rng.permutation(len(sessions))]
        return enrolment.audio, CleanSpeech.concatenate(others).audio
    frames = max(sessions, key=lambda session: len(session.frames)).frames
    frames = np.roll(frames, rng.integers(len(frames)), axis=0)
    enrolment_audio, test = (part.ravel() for part in np.split(frames, [len(frames) * 3 // 5]))
    if rng.random() < VARIED_SHARE:
        raised = rng.uniform(0.1, 0.3) * (rng.random() < RAISED_SHARE)
        pitch = _draw_pitch(rng, raised)
        test = shift_voice(test, pitch, float(np.exp(rng.normal(0, FORMANT_DEVIATION))))
    return enrolment_audio, test


def simulate_household(
    simulator: SceneSimulator, backends: Sequence[Backend], min_speech_s: float = 0
) -> Household:
    """Nobody is enrolled from less than `min_speech_s` of speech."""
    rng, channel = simulator.rng, simulator.draw_channel()
    count = LARGE_ENROLLED_COUNT if rng.random() < LARGE_SHARE else ENROLLED_COUNT
    share_domain = rng.random() < SHARED_DOMAIN_SHARE
    speakers = simulator.draw_speakers(count + VISITOR_COUNT, share_domain=share_domain)
    shared_share = simulator.choose(SHARED_CHANNEL_SHARES)
    shared_speed = simulator.choose([1, 1, 1, 1, 1, 1, 1, 1, 0.92, 1.15])
    direction = -1 if rng.random() < REVERSED_SHARE else 1
    enrolment_channel = channel._replace(snr_db=max(channel.snr_db, MIN_ENROLMENT_SNR_DB))

    def prepare_speech(audio: FloatArray, speed: float) -> CleanSpeech:
        audio = np.ascontiguousarray(audio[: MAX_SPEECH_FRAMES * HOP_SAMPLES][::direction])
        return CleanSpeech.from_audio(change_speed(audio, speed * shared_speed))

    voices, member_speech, visitor_speech = [], [], []
    for index, speaker in enumerate(speakers):
        speed = simulator.choose([1, 1, 1, 0.95, 1.05])
        enrolment_audio, test_audio = split_speech(simulator, speaker)
        test = prepare_speech(test_audio, speed)
        # A visitor's speech is cut like a member's, or its duration would be evidence of a guest.
        if index >= min(count, max(1, len(speakers) - 2)):
            visitor_speech.append(test)
            continue
        enrolment = prepare_speech(enrolment_audio, speed)
        frame_count = simulator.choose(ENROLMENT_DURATIONS_S) * FRAMES_PER_S
        enrolment = enrolment.limit_pauses(40).select_frames(slice(frame_count))
        if rng.random() < shared_share:
            wet = simulator.reverberate(enrolment, simulator.choose(channel.impulse_responses))
            audio = simulator.record(np.roll(wet, 30 * HOP_SAMPLES), enrolment_channel)
        else:
            microphone = simulator.draw_impulse_responses(1, is_close=rng.random() < 0.85)[0]
            audio = simulator.reverberate(enrolment, microphone)
        with suppress(SpkstreamError):  # too little speech
            if (voice := Voice.learn(str(index), [audio], backends)).speech_s >= min_speech_s:
                voices.append(voice)
                member_speech.append(test)
    if not voices:
        return simulate_household(simulator, backends, min_speech_s)
    return Household(channel, shared_share > 0, voices, member_speech + visitor_speech)


def _repeat_speech(simulator: SceneSimulator, speech: CleanSpeech, frame_count: int) -> CleanSpeech:
    """Extend `speech` to `frame_count` frames or more, with copies at other pitches."""
    parts = [speech]
    for _ in range(frame_count // len(speech.frames)):
        pitch = _draw_pitch(simulator.rng)
        parts.append(CleanSpeech.from_audio(shift_voice(speech.audio, pitch, 1)))
    return CleanSpeech.concatenate(parts)


def draw_scene(simulator: SceneSimulator, household: Household, length_factor: float = 1) -> Scene:
    """Choose who is enrolled and who talks. An enrolled voice that is left out can be a guest.

    With a `length_factor` above 1, speakers repeat their speech if they have too little.
    """
    rng, voice_count = simulator.rng, len(household.voices)
    order = rng.permutation(voice_count).tolist()
    is_large = voice_count > ENROLLED_COUNT
    members = order if is_large else order[: simulator.choose(MEMBER_COUNTS)]
    talking = members[: simulator.choose(TALKING_MEMBER_COUNTS)]
    others = [index for index in range(len(household.speech)) if index not in members]
    guest_count = max(simulator.choose(GUEST_COUNTS), 2 - len(talking))
    guests = rng.permutation(others)[:guest_count].tolist()
    max_pause = simulator.choose([0, 10, 40, 70])
    speech = []
    for index in talking + guests:
        limited = household.speech[index].limit_pauses(max_pause)
        frames = np.roll(np.arange(len(limited.frames)), rng.integers(len(limited.frames)))
        limited = limited.select_frames(frames)
        frame_count = int(draw_log_uniform(rng, 4, 25) * length_factor * FRAMES_PER_S)
        if length_factor > 1:
            limited = _repeat_speech(simulator, limited, frame_count)
        speech.append(limited.select_frames(slice(frame_count)))
    channel = household.channel
    if household.is_enrolled_there:
        channel = channel._replace(snr_db=max(0, channel.snr_db + rng.normal(0, 5)))
    else:
        channel = simulator.draw_channel()
    labels = [*range(len(talking)), *[len(members)] * len(guests)]
    return Scene([household.voices[index] for index in members], channel, speech, labels)
