"""Plays close recordings through rooms, noise and devices, with known labels."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from spkstream.audio.augmentation import (
    apply_impulse_response,
    change_speed,
    generate_impulse_response,
)
from spkstream.audio.framing import FRAMES_PER_S, HOP_SAMPLES, SAMPLE_RATE, BoolArray, FloatArray
from spkstream.calibration import noise
from spkstream.calibration.corpus import CleanSpeech, Corpus, Speaker
from spkstream.calibration.effects import Effect, draw_device
from spkstream.calibration.noise import db_to_gain, draw_excerpt, draw_log_uniform, normalise_rms
from spkstream.calibration.turn_taking import plan_turns

T = TypeVar("T")
NOISE_DURATION_S = 20
SPEECH_RMS = 0.03
TAIL_FRAMES = 60
MIN_TURN_FRAMES = 25


class Channel(NamedTuple):
    """One microphone in one room."""

    impulse_responses: Sequence[FloatArray]
    """One for each position, of unit energy."""
    snr_db: float
    device: Effect


class Conversation(NamedTuple):
    audio: FloatArray
    """Reverberant speech at about `SPEECH_RMS`, without noise or the device."""
    speech_masks: BoolArray
    """(speakers, frames)"""
    turns: list[tuple[int, int, int]]
    """The start frame, end frame and speaker index of each, in order of start."""


class SceneSimulator:
    """`rng` may be replaced, so that worker processes share the noises but draw other scenes."""

    def __init__(self, corpus: Corpus, seed: int, noises: Sequence[FloatArray] = ()) -> None:
        self.corpus, self.noises = corpus, list(noises)
        self.rng = np.random.default_rng(seed)

    def choose(self, items: Sequence[T]) -> T:
        return items[int(self.rng.integers(len(items)))]

    def draw_speakers(self, count: int, *, share_domain: bool = False) -> list[Speaker]:
        """Up to `count` different ones, by their weights."""
        speakers = self.corpus.speakers
        if share_domain:
            domain = self.draw_speakers(1)[0].domain
            speakers = [speaker for speaker in speakers if speaker.domain == domain]
        weights = np.array([speaker.weight for speaker in speakers])
        size = min(count, len(speakers))
        indices = self.rng.choice(len(speakers), size, replace=False, p=weights / weights.sum())
        return [speakers[index] for index in indices]

    def draw_impulse_responses(self, count: int, *, is_close: bool = False) -> list[FloatArray]:
        """From `count` positions in one room, through one microphone."""
        rng, measured = self.rng, self.corpus.impulse_responses
        if is_close:
            responses = [np.ones(1, np.float32)] * count
        elif measured and rng.random() < 0.35:
            indices = rng.integers(len(measured)) + rng.integers(4, size=count)
            responses = [measured[index % len(measured)] for index in indices]
        else:
            rt60_s = draw_log_uniform(rng, 0.15, 0.9)
            responses = [generate_impulse_response(rng, rt60_s) for _ in range(count)]
        microphone = noise.draw_equaliser(rng, self.choose([1, 2.5, 4]))
        responses = [np.convolve(response, microphone) for response in responses]
        return [response / np.linalg.norm(response) for response in responses]

    def draw_channel(self) -> Channel:
        rng = self.rng
        is_close = rng.random() < 0.25
        is_noisy = rng.random() < (0.1 if is_close else 0.45)
        snr_db = rng.uniform(0, 14) if is_noisy else rng.uniform(14, 60 if is_close else 40)
        return Channel(self.draw_impulse_responses(6, is_close=is_close), snr_db, draw_device(rng))

    def draw_noise(self, sample_count: int) -> FloatArray:
        """Unit RMS."""
        audio = draw_excerpt(self.rng, self.choose(self.noises), sample_count)
        if self.rng.random() < 0.3:
            second = draw_excerpt(self.rng, self.choose(self.noises), sample_count)
            audio = audio + second * db_to_gain(self.rng.uniform(-20, 0))
        return normalise_rms(audio)

    def reverberate(self, speech: CleanSpeech, response: FloatArray) -> FloatArray:
        """At `SPEECH_RMS`, and longer by `TAIL_FRAMES`."""
        dry = np.pad(speech.audio, (0, TAIL_FRAMES * HOP_SAMPLES))
        wet = apply_impulse_response(dry, response)
        energy = float(wet @ wet) / (HOP_SAMPLES * max(1, int(speech.speech_mask.sum())))
        return wet * (SPEECH_RMS / (energy**0.5 + 1e-9))

    def record(self, audio: FloatArray, channel: Channel) -> FloatArray:
        """Add the channel's noise to reverberant speech, and apply its device."""
        noise_rms = SPEECH_RMS * db_to_gain(-channel.snr_db)
        return channel.device(audio + self.draw_noise(len(audio)) * noise_rms)

    def simulate_conversation(
        self, speech: Sequence[CleanSpeech], channel: Channel, max_duration_s: int
    ) -> Conversation:
        """Each speaker says their `speech` at most once, so it may end before `max_duration_s`."""
        rng, frame_count = self.rng, max_duration_s * FRAMES_PER_S
        audio = np.zeros((frame_count + TAIL_FRAMES) * HOP_SAMPLES, np.float32)
        masks, turns = np.zeros((len(speech), frame_count), np.bool_), list[tuple[int, int, int]]()
        remaining, ends = list(speech), [0] * len(speech)
        positions = [self.choose(channel.impulse_responses) for _ in speech]
        levels_db = rng.uniform(-4, 4, len(speech))
        move_share, roles = self.choose([0, 0, 0.2, 1]), dict[int | None, int]()
        start = int(self.choose([0, rng.uniform(0, 1), rng.uniform(1, 4)]) * FRAMES_PER_S)
        for role, length, gap_frames in plan_turns(rng, self.corpus.timings):
            sizes = np.array([part.speech_mask.sum() for part in remaining], float)
            sizes[sizes < MIN_TURN_FRAMES] = 0
            if not sizes.any():
                break
            if role is None or role not in roles or not sizes[roles[role]]:
                taken = [index for other, index in roles.items() if other is not None]
                shares = np.sqrt(sizes) * np.where(np.isin(range(len(speech)), taken), 1e-3, 1)
                shares *= np.where(np.array(ends) <= max(ends) + gap_frames, 1, 1e-3)
                roles[role] = int(rng.choice(len(speech), p=shares / shares.sum()))
            index = roles[role]
            if turns:  # earlier turns may have been shortened, so that the gap reaches too far back
                earliest = int(rng.uniform(start, max(ends)))
                planned = max(ends) + gap_frames
                start = max(ends[index], planned if planned > start else earliest)
            if start >= frame_count - MIN_TURN_FRAMES:
                break
            turn, remaining[index] = _take_turn(remaining[index], min(length, frame_count - start))
            if rng.random() < move_share:
                positions[index] = self.choose(channel.impulse_responses)
            gain = db_to_gain(levels_db[index] + rng.normal(0, 2))
            wet = self.reverberate(turn, positions[index]) * gain
            audio[start * HOP_SAMPLES :][: len(wet)] += wet
            ends[index] = start + len(turn.speech_mask)
            masks[index, start : ends[index]] = turn.speech_mask
            turns.append((start, ends[index], index))
        end = min(frame_count, max(ends) + 2 * TAIL_FRAMES)
        return Conversation(audio[: end * HOP_SAMPLES], masks[:, :end], turns)

    def generate_noise(self) -> FloatArray:
        """A new noise for `noises`: recorded, synthetic, or babble. Unit RMS."""
        rng, corpus, sample_count = self.rng, self.corpus, NOISE_DURATION_S * SAMPLE_RATE
        kind = rng.random()
        recorded = corpus.noises if kind < 0.4 else corpus.music if kind < 0.52 else ()
        is_babble = kind > 0.82
        if recorded:
            speed = 1 if rng.random() < 0.3 else round(draw_log_uniform(rng, 0.55, 1.8), 2)
            audio = draw_excerpt(rng, self.choose(recorded), int(sample_count * speed) + 200)
            audio = change_speed(audio, speed)[:sample_count][:: self.choose([1, 1, -1])]
        elif is_babble:
            speakers = (self.choose(corpus.speakers) for _ in range(rng.integers(5, 10)))
            voices = (speaker.sessions[0].limit_pauses(0).audio for speaker in speakers)
            audio = np.sum([draw_excerpt(rng, voice, sample_count) for voice in voices], 0)
        elif kind < 0.64:
            audio = noise.generate_music(rng, sample_count)
        else:
            generate = self.choose([noise.generate_impacts, noise.generate_machine_noise])
            audio = generate(rng, sample_count)
        if is_babble or rng.random() < 0.7:
            audio = apply_impulse_response(audio, self.draw_impulse_responses(1)[0])
        deviation_db = 2 if is_babble else rng.uniform(0, 7)
        return normalise_rms(noise.apply_random_equaliser(rng, audio, deviation_db))


def _take_turn(speech: CleanSpeech, max_frames: int) -> tuple[CleanSpeech, CleanSpeech]:
    """Split off a turn that begins and ends in speech."""
    spoken = np.flatnonzero(speech.speech_mask)
    end = spoken[spoken < spoken[0] + max_frames][-1] + 1
    return speech.select_frames(slice(spoken[0], end)), speech.select_frames(slice(end, None))
