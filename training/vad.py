"""Trains the voice activity network on simulated conversations."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spkstream.audio.augmentation import change_speed
from spkstream.audio.frame_buffer import BAND_COUNT, POWER_FLOOR, compute_band_powers
from spkstream.audio.framing import BLOCK_FRAMES, FRAMES_PER_S, SAMPLE_RATE, FloatArray
from spkstream.audio.spectra import prepend_lead
from spkstream.calibration.corpus import CleanSpeech
from spkstream.calibration.effects import draw_device, simulate_whisper
from spkstream.calibration.noise import db_to_gain
from spkstream.calibration.simulation import SPEECH_RMS, SceneSimulator
from spkstream.nn.layers import ROW_FRAMES, Weights, pool_rows
from spkstream.segmentation import network
from spkstream.segmentation.network import BLOCK_ROWS, CONTEXT_ROWS, MAX_AGE_BLOCKS
from training.optimisation import run_gru, train_model, upload_array
from training.parallel import run_simulations

SCENE_S = 14
SCENE_FRAMES = SCENE_S * FRAMES_PER_S
RECORDING_COUNT = 3  # each conversation is recorded in so many noises and devices
SPEEDS = (0.85, 0.9, 0.95, 1, 1, 1, 1.05, 1.1, 1.2, 1.3)
EMPTY_SHARE, WHISPER_SHARE = 0.08, 0.04
NEW_VOICE_PAUSE_FRAMES = 150  # after such a pause, even the same voice counts as new
CONVERSATION_COUNT, STEP_COUNT, BATCH_SIZE = 12_000, 7000, 128
VALIDATION_SHARE = 0.015


class Scene(NamedTuple):
    log_rows: np.ndarray
    """(CONTEXT_ROWS + rows, BAND_COUNT)"""
    speaker_counts: np.ndarray
    """(rows,)"""
    whisper_mask: np.ndarray
    """(rows,)"""
    ages: np.ndarray
    """(blocks,) since the voice changed."""


def _draw_speech(simulator: SceneSimulator, is_whispered: bool) -> CleanSpeech:
    rng = simulator.rng
    session = simulator.choose(simulator.choose(simulator.corpus.speakers).sessions)
    start = rng.integers(max(1, len(session.frames) - 700))
    audio = session.select_frames(slice(start, start + SCENE_FRAMES)).audio
    speech = CleanSpeech.from_audio(change_speed(audio, simulator.choose(SPEEDS)))
    speech = speech.limit_pauses(simulator.choose([0, 10, 40, 100]))
    if is_whispered:
        frames = simulate_whisper(rng, speech.audio).reshape(speech.frames.shape)
        return speech._replace(frames=frames)
    return speech


def _draw_background(simulator: SceneSimulator) -> FloatArray:
    """Noise that may switch, start or stop."""
    rng, sample_count = simulator.rng, SCENE_S * SAMPLE_RATE

    def draw_noise() -> FloatArray:
        snr_db = rng.uniform(0, 16) if rng.random() < 0.62 else rng.uniform(16, 70)
        return simulator.draw_noise(sample_count) * (SPEECH_RMS * db_to_gain(-snr_db))

    audio = draw_noise()
    if rng.random() < 0.3:
        switch = rng.integers(sample_count)
        audio[switch:] = draw_noise()[switch:]
    if rng.random() < 0.06:
        audio[rng.integers(sample_count) * rng.integers(2) :][: rng.integers(sample_count)] = 0
    return audio


def _label_ages(turns: list[tuple[int, int, int]]) -> np.ndarray:
    """A voice is new where a turn starts, and where it continues alone after an overlap."""
    changes, last_end, last_speaker = [], -NEW_VOICE_PAUSE_FRAMES, -1
    for start, end, speaker in turns:
        if speaker != last_speaker or start - last_end >= NEW_VOICE_PAUSE_FRAMES:
            changes.append(start)
        if start < last_end:
            changes.append(min(end, last_end))
        if end > last_end:
            last_end, last_speaker = end, speaker
    ages = np.full(SCENE_FRAMES, SCENE_FRAMES)
    for frame in sorted(changes):
        ages[frame:] = np.arange(SCENE_FRAMES - frame)
    return np.minimum(ages[BLOCK_FRAMES - 1 :: BLOCK_FRAMES] // BLOCK_FRAMES, MAX_AGE_BLOCKS)


def _simulate_recordings(simulator: SceneSimulator) -> list[Scene]:
    """Noise is added to the waveform: added to band powers, it would reveal where speech is."""
    rng, scenes = simulator.rng, []
    is_whispered = rng.random(simulator.choose([1, 2, 2, 3, 4, 4])) < WHISPER_SHARE
    speech = [_draw_speech(simulator, flag) for flag in is_whispered]
    conversation = simulator.simulate_conversation(speech, simulator.draw_channel(), SCENE_S)
    masks = conversation.speech_masks
    masks = np.pad(masks, ((0, 0), (0, SCENE_FRAMES - masks.shape[1])))[:, ::ROW_FRAMES]
    for _ in range(RECORDING_COUNT):
        audio, has_speech = _draw_background(simulator), rng.random() > EMPTY_SHARE
        audio[: len(conversation.audio)] += conversation.audio * has_speech
        audio = draw_device(rng)(audio) * db_to_gain(rng.uniform(-25, 15))
        if rng.random() < 0.5:
            audio = (np.rint(audio * 32768) / 32768).astype(np.float32)
        rows = pool_rows(compute_band_powers(prepend_lead(audio)))
        rows = np.pad(rows, ((CONTEXT_ROWS, 0), (0, 0)), constant_values=POWER_FLOOR)
        counts = masks.sum(axis=0, dtype=np.int8) * has_speech
        whisper_mask = masks[is_whispered].any(axis=0) & (counts == 1)
        ages = _label_ages(conversation.turns).astype(np.int8)
        scenes.append(Scene(np.log(rows).astype(np.float16), counts, whisper_mask, ages))
    return scenes


def _split_blocks(log_rows: Tensor) -> Tensor:
    """(scenes, rows, bands) to (blocks, scenes, CONTEXT_ROWS + BLOCK_ROWS, bands)."""
    return log_rows.unfold(1, CONTEXT_ROWS + BLOCK_ROWS, BLOCK_ROWS).permute(1, 0, 3, 2)


def _compute_baselines(log_rows: Tensor) -> Tensor:
    """(2, blocks, scenes, bands): the mean and the floor at each block."""
    baseline, baselines = (log_rows.new_zeros(len(log_rows), BAND_COUNT).float(),) * 2, []
    for count, block in enumerate(_split_blocks(log_rows), 1):
        latest = block[:, CONTEXT_ROWS:].float().mean(1)
        baseline = network.update_baseline(*baseline, latest, count, torch)
        baselines.append(torch.stack(baseline).half())
    return torch.stack(baselines, 1)


def simulate_scenes(simulator: SceneSimulator, scale: float) -> Scene:
    """Return many scenes, stacked on a first axis."""
    count = max(2, round(CONVERSATION_COUNT * scale))
    groups = run_simulations(simulator, _simulate_recordings, count, seed=1)
    return Scene(*map(np.stack, zip(*chain(*groups), strict=True)))


class SceneSampler:
    def __init__(self, scenes: Scene) -> None:
        self._fields = list(map(upload_array, scenes))
        self._baselines = _compute_baselines(self._fields[0])

    def compute_losses(self, weights: Weights, batch_size: int = BATCH_SIZE) -> Tensor:
        (log_rows, counts, whisper_masks, ages), baselines = self._fields, self._baselines
        cross_entropy = functional.binary_cross_entropy_with_logits
        batch = torch.randint(len(log_rows), (batch_size,))
        blocks = _split_blocks(log_rows[batch].float()).flatten(0, 1)
        mean, floor = baselines[:, :, batch].float().flatten(1, 2)
        encoded = network.encode_blocks(weights, blocks, mean, floor, torch)
        encoded = encoded.view(-1, batch_size, network.STATE_SIZE)
        logits = network.compute_logits(weights, run_gru(weights, encoded), encoded, torch)
        logits = logits.transpose(0, 1)
        block_counts = counts[batch].view(batch_size, -1, BLOCK_ROWS)
        speech = functional.pad((block_counts > 0).float(), (0, 0, 2, 0))
        recent_speech = torch.cat([speech[:, :-2], speech[:, 1:-1], speech[:, 2:]], -1)
        is_speech = speech[:, 2:].amax(-1)
        is_overlap = (block_counts > 1).any(-1).float()
        is_whisper = whisper_masks[batch].view_as(block_counts).any(-1).float()
        age_logits = logits[..., network.AGE].mT
        age_losses = functional.cross_entropy(age_logits, ages[batch].long(), reduction="none")
        return torch.stack(
            [
                3 * cross_entropy(logits[..., network.SPEECH], recent_speech),
                (age_losses * is_speech).mean(),
                cross_entropy(logits[..., network.OVERLAP], is_overlap, is_speech),
                cross_entropy(logits[..., network.WHISPER], is_whisper, is_speech),
            ]
        )


def train_vad(scenes: Scene, held_back: Scene, scale: float) -> dict[str, np.ndarray]:
    validate = partial(SceneSampler(held_back).compute_losses, batch_size=2 * len(held_back.ages))
    compute_losses, step_count = SceneSampler(scenes).compute_losses, round(STEP_COUNT * scale)
    return train_model(
        network.SHAPES, compute_losses, step_count, weight_decay=0.05, validate=validate
    )
