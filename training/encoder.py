"""Trains the frame encoder through the similarity accumulator itself.

Pooled embeddings must also predict the voice bank's, which distils CAM++ into the encoder.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spkstream.nn.layers import Weights
from spkstream.scorers.learned import encoder
from spkstream.scorers.learned.encoder import WINDOW_FRAMES, WINDOW_HOP_FRAMES, EncodedWindows
from training.episodes import (
    GROUP_SIZE,
    TEST_COUNT,
    TEST_WINDOWS,
    Episode,
    EpisodeSampler,
    Recordings,
)
from training.optimisation import train_model
from training.voice_bank import VoiceBank

STEP_COUNT, GROUP_COUNT = 7000, 5
POOLED_WINDOWS = (2, 6, TEST_WINDOWS)  # the lengths of speech that the loss is taken at
MATCH_SCALE, EMBEDDING_SCALE = 50, 14
DISTILLATION_WEIGHTS = (2.0, 0.1)
TEACHER_LAYER = "teacher"  # from the speaker embedding to the voice bank's; only for training


def _encode_recordings(weights: Weights, recordings: Recordings) -> EncodedWindows:
    """Each field of the result starts with the axes (groups, recordings, windows)."""
    windows = recordings.powers.unfold(2, WINDOW_FRAMES, WINDOW_HOP_FRAMES).mT
    noise = recordings.noise.flatten(0, 1).repeat_interleave(windows.shape[2], 0)
    with torch.autocast(noise.device.type, torch.bfloat16, enabled=noise.is_cuda):
        encoded = encoder.encode_windows(weights, windows.flatten(0, 2), noise, torch)
    return EncodedWindows(*(field.float().unflatten(0, windows.shape[:3]) for field in encoded))


def _compute_distillation(
    weights: Weights, bank: VoiceBank, encoded: EncodedWindows, expected: Tensor
) -> Tensor:
    pooled = (encoded.speaker_embeddings * encoded.frame_weights[..., None]).sum(2)
    projected = functional.normalize(pooled, dim=-1) @ weights[TEACHER_LAYER]
    pair = projected + weights[TEACHER_LAYER + "_bias"], expected
    in_bank = (functional.normalize(vectors.chunk(2, 1)[1].flatten(0, 1)) for vectors in pair)
    return bank.compute_losses(*in_bank) * torch.tensor(DISTILLATION_WEIGHTS)


def _compute_losses(weights: Weights, bank: VoiceBank, episode: Episode) -> Tensor:
    enrolment, tests = (_encode_recordings(weights, part) for part in episode[:2])
    distillation = _compute_distillation(weights, bank, enrolment, episode.embeddings)
    distillation += _compute_distillation(
        weights, bank, tests, episode.targets @ episode.embeddings
    )
    matching = _compute_matching_losses(enrolment, tests, episode.targets, episode.is_ignored)
    return torch.cat([matching, distillation])


def _compute_matching_losses(
    enrolment: EncodedWindows, tests: EncodedWindows, targets: Tensor, is_ignored: Tensor
) -> Tensor:
    """For each of `POOLED_WINDOWS`: identification, verification, and the speaker embedding."""
    cosines = tests.frame_embeddings.flatten(1, 2) @ enrolment.frame_embeddings.flatten(1, 2).mT
    nearest = cosines.unflatten(2, (GROUP_SIZE, -1)).max(-1).values
    nearest = nearest.unflatten(1, (GROUP_SIZE * TEST_COUNT, -1))
    frame_weights = tests.frame_weights[..., None] + 1e-4
    scores = ((nearest - tests.score_offsets[..., None]) * frame_weights).cumsum(2)
    scores = scores / frame_weights.cumsum(2)
    embeddings = functional.normalize((tests.speaker_embeddings * frame_weights).cumsum(2), dim=-1)
    enrolled = (enrolment.speaker_embeddings * enrolment.frame_weights[..., None]).sum(2)
    enrolled = functional.normalize(enrolled, dim=-1)
    shares, is_target = targets / targets.sum(-1, keepdim=True), (targets > 0).float()

    def compute_cross_entropy(logits: Tensor) -> Tensor:
        return -(logits.masked_fill(is_ignored, -30).log_softmax(-1) * shares).sum(-1).mean()

    losses = []
    for window_count in POOLED_WINDOWS:
        reliability = (window_count / (window_count + 4)) ** 0.5
        logits = MATCH_SCALE * reliability * scores[:, :, window_count - 1]
        trial_weights = (0.1 + 0.4 * is_target) * ~is_ignored * GROUP_SIZE
        similarities = embeddings[:, :, window_count - 1] @ enrolled.mT
        losses += [
            compute_cross_entropy(logits),
            functional.binary_cross_entropy_with_logits(logits - 1.5, is_target, trial_weights),
            compute_cross_entropy(EMBEDDING_SCALE * (similarities - 0.08 * is_target)),
        ]
    return torch.stack(losses)


def train_encoder(bank: VoiceBank, held_back: VoiceBank, scale: float) -> dict[str, np.ndarray]:
    group_count = GROUP_COUNT if bank.embeddings.is_cuda else 1
    sampler, validation = (EpisodeSampler(each, group_count) for each in (bank, held_back))

    def validate(weights: Weights) -> Tensor:
        episodes = (validation.draw_episode() for _ in range(4))
        return torch.stack([_compute_losses(weights, held_back, e) for e in episodes]).mean(0)

    def compute_losses(weights: Weights) -> Tensor:
        return _compute_losses(weights, bank, sampler.draw_episode())

    shapes = {**encoder.SHAPES, TEACHER_LAYER: (encoder.EMBEDDING_SIZE, bank.embeddings.shape[1])}
    step_count = round(STEP_COUNT * scale)
    weights = train_model(shapes, compute_losses, step_count, weight_decay=0.1, validate=validate)
    return {name: array for name, array in weights.items() if not name.startswith(TEACHER_LAYER)}
