"""Trains the activity network on what the tracker observes in simulated conversations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from spkstream.audio.framing import FRAMES_PER_S, FloatArray
from spkstream.calibration.households import MAX_SCENE_S, Household, draw_scene
from spkstream.calibration.simulation import SceneSimulator
from spkstream.nn.batching import run_task
from spkstream.nn.layers import Array, Weights
from spkstream.scorers.protocol import Backend
from spkstream.segmentation.stream import SegmentStream
from spkstream.tracking import activity
from spkstream.tracking.clustering import ClusterMemory, Reference
from spkstream.tracking.fusion import ScoreFusion
from spkstream.tracking.model import ScoringModel
from spkstream.tracking.observation import SpeakerObserver
from training.optimisation import run_gru, train_model, upload_array

STEP_COUNT, BATCH_SIZE, SEQUENCE_STEPS = 1840, 48, 100
MAX_TURN_PAUSE_FRAMES = 50  # a shorter pause is part of the speech around it
ACTIVE_FRAMES, REVERBERATION_FRAMES = 12, 60
LENGTH_FACTORS = (1, 1, 2, 3)  # most speech in a real room is by voices that it has already heard
ADAPTING_SHARE, ADAPTATION_LLR = 0.5, 6.0
FEATURE_NOISE, WEIGHT_DECAY = 0.2, 0.3  # or the network memorises the households
SHARED_FEATURE_NOISE = 0.03  # more would hide the bandwidth and the SNR


class Recording(NamedTuple):
    """One scene, with a row for each step of the activity network. Arrays, or tensors."""

    speaker_features: Array
    shared_features: Array
    main_labels: Array
    activity_labels: Array
    """(steps, speakers + 1)"""
    nearby_labels: Array
    """Who speaks within 0.3 s, and so is not a wrong name."""
    is_published: Array
    turn_indices: Array
    """The true turn that the step is in, or -1 in overlap and silence."""
    frames: Array
    """The end of the step's block."""


def record_scene(
    simulator: SceneSimulator, household: Household, backends: Sequence[Backend]
) -> Recording | None:
    """Return None if no speech was detected."""
    length_factor = simulator.choose(LENGTH_FACTORS)
    scene, max_duration_s = (
        draw_scene(simulator, household, length_factor),
        MAX_SCENE_S * length_factor,
    )
    conversation = simulator.simulate_conversation(scene.speech, scene.channel, max_duration_s)
    audio = simulator.record(conversation.audio, scene.channel)
    adapts = simulator.rng.random() < ADAPTING_SHARE
    model, stream = ScoringModel(backends, scene.members, ScoreFusion()), SegmentStream()
    memory = ClusterMemory(model)
    observer, guest = SpeakerObserver(model, memory), len(scene.members)
    structure = np.ones((1, MAX_TURN_PAUSE_FRAMES), bool)
    masks = conversation.speech_masks | ndimage.binary_closing(conversation.speech_masks, structure)
    membership = np.eye(guest + 1, dtype=bool)[scene.labels]
    rows, main, uncertainty, adapted = [], 0, 1.0, dict[int, FloatArray]()
    for update in stream.process_recording([audio]):
        frame = stream.frame_buffer.frame_count
        now_s = frame / FRAMES_PER_S
        for segment in update.segments:
            observation = run_task(
                observer.observe_segment(
                    stream.frame_buffer, segment, update, now_s, uncertainty=uncertainty
                )
            )
            uncertainty = 1 - observation.posterior.max()  # there is no activity network yet
            start, end = segment.span if segment.closed else (max(0, frame - ACTIVE_FRAMES), frame)
            counts = masks[:, start:end].sum(axis=1)
            if counts.any() and (segment.closed or not counts[main]):
                speaker = int(counts.argmax())
                main = main if segment.closed else speaker
            else:
                speaker = main
            is_noise = not masks[:, max(0, start - REVERBERATION_FRAMES) : end].any()
            label = guest if is_noise else scene.labels[speaker]
            nearby = masks[:, max(0, frame - 30) : frame + 30].any(axis=1)
            turns = [
                i for i, turn in enumerate(conversation.turns) if turn[0] < end <= turn[1] + 20
            ]
            is_alone = len(turns) == 1 and conversation.turns[turns[0]][2] == speaker
            is_published = update.is_speaking and not segment.closed
            rows.append(
                (
                    observation.speaker_features.astype(np.float16),
                    observation.shared_features.astype(np.float16),
                    label,
                    (counts > 0) @ membership,
                    nearby @ membership,
                    is_published,
                    turns[0] if is_alone else -1,
                    frame,
                )
            )
            if adapts and segment.closed:
                llrs = model.compute_llrs(observation.statistics)
                if llrs.max() > ADAPTATION_LLR:
                    best = int(llrs.argmax())
                    adapted[best] = adapted.get(best, 0) + observation.statistics
                    memory.set_references([Reference(v, index) for index, v in adapted.items()])
    return Recording(*map(np.array, zip(*rows, strict=True))) if rows else None


class _Group:
    """The recordings that have one number of speakers, end to end."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        fields = (np.concatenate(field) for field in zip(*recordings, strict=True))
        self.steps = Recording(*map(upload_array, fields))
        self.step_count = len(self.steps.main_labels)

    def draw_batch(self, batch_size: int) -> Recording:
        """A sequence may run into the next scene, whose first step shows a long pause."""
        starts = torch.randint(self.step_count, (batch_size,))
        indices = starts + torch.arange(SEQUENCE_STEPS)[:, None]
        return Recording(*(field[indices % self.step_count] for field in self.steps))


def compute_logits(weights: Weights, speakers: Tensor, shared: Tensor) -> Tensor:
    """(steps, batch, speakers + 1, features) and (steps, batch, features) to logits."""
    encoded = activity.encode_features(weights, speakers, shared, torch)
    states = run_gru(weights, encoded.flatten(1, 2)).view_as(encoded)
    return activity.compute_logits(weights, states, encoded, torch)


def _compute_losses(weights: Weights, batch: Recording, *, noisy: bool) -> Tensor:
    speakers, shared = batch.speaker_features.float(), batch.shared_features.float()
    if noisy:
        speakers = speakers + FEATURE_NOISE * torch.randn_like(speakers[:1])
        shared = shared + SHARED_FEATURE_NOISE * torch.randn_like(shared[:1])
    main, active = compute_logits(weights, speakers, shared).unbind(-1)
    # Within 0.3 s of a speaker's speech neither answer is an error.
    is_scored = batch.activity_labels | ~batch.nearby_labels
    activity_losses = functional.binary_cross_entropy_with_logits(
        active, batch.activity_labels.float(), is_scored.float(), reduction="none"
    )
    main_loss = functional.cross_entropy(main.flatten(0, 1), batch.main_labels.ravel())
    return torch.stack([main_loss, (activity_losses.sum(-1) * batch.is_published).mean()])


def _group_recordings(recordings: Sequence[Recording]) -> list[_Group]:
    sizes = [recording.speaker_features.shape[1] for recording in recordings]
    return [
        _Group([r for r, size in zip(recordings, sizes, strict=True) if size == selected])
        for selected in sorted(set(sizes))
    ]


def train_activity(
    recordings: Sequence[Recording], validation: Sequence[Recording], scale: float
) -> dict[str, np.ndarray]:
    groups, validation_groups = _group_recordings(recordings), _group_recordings(validation)
    rng, shares = np.random.default_rng(0), np.array([group.step_count for group in groups])

    def compute_losses(weights: Weights) -> Tensor:
        indices = rng.choice(len(groups), 2, p=shares / shares.sum())
        batches = (groups[index].draw_batch(BATCH_SIZE // 2) for index in indices)
        return torch.stack([_compute_losses(weights, b, noisy=True) for b in batches]).mean(0)

    def validate(weights: Weights) -> Tensor:
        total = sum(group.step_count for group in validation_groups)
        with torch.random.fork_rng():
            torch.manual_seed(1)
            losses = [
                _compute_losses(weights, group.draw_batch(BATCH_SIZE), noisy=False)
                * (group.step_count / total)
                for group in validation_groups
            ]
        return torch.stack(losses).sum(0)

    step_count = max(1, round(STEP_COUNT * scale))
    return train_model(
        activity.SHAPES, compute_losses, step_count, weight_decay=WEIGHT_DECAY, validate=validate
    )
