"""Fine-tunes CAM++ for short, reverberant, noisy and narrowband speech, by self-distillation.

From a short excerpt in a room, the network learns to give what the export gives for ten seconds of
that voice on a close microphone. So the embedding space stays the export's. Updates have low rank,
which keeps them small to ship and limits what they can memorise of a thousand speakers. All those
speak English, so only `APPLIED_SHARE` of each update is kept, lest other languages be forgotten.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spkstream.audio.framing import HOP_SAMPLES
from spkstream.nn.layers import Weights
from spkstream.scorers.embedding.envelope import normalise_band
from training import augmentation
from training.augmentation import LEAD_SAMPLES, Augmenter, Excerpts, draw_mask, draw_uniform
from training.campplus import CamPlusPlus, Parameters
from training.optimisation import Schedule, optimise_weights, upload_array
from training.voice_bank import VoiceBank

STEP_COUNT, BATCH_FRAMES, RANK, APPLIED_SHARE = 2000, 40_000, 16, 0.65
LEARNING_RATE, WEIGHT_DECAY, DIVERGENCE_WEIGHT = 2.5e-3, 0.1, 0.15
FRAME_COUNTS = (35, 150, 70, 100, 50, 195, 25, 130, 80)
ONSET_SAMPLES = 4000  # before an excerpt: its reverberation, unless the speech starts there
OVERLAP_SHARE, UNDETECTED_NARROWBAND_SHARE = 0.15, 0.08
MIN_ROWS = 64
FIXED_BATCH_FRAMES = 12_000  # to measure the layers, and for validation


def record_features(
    network: CamPlusPlus,
    augmenter: Augmenter,
    speech: Tensor,
    snrs_db: Tensor,
    channels: Tensor,
) -> Tensor:
    """Return the tuned network's input, as `EmbeddingExtractor` computes it."""
    audio = augmenter.record(speech, snrs_db, channels)[:, LEAD_SAMPLES + ONSET_SAMPLES :]
    features = network.compute_features(audio)
    narrowband = normalise_band(features, narrowband=True, convert=upload_array)
    is_narrowband = channels[:, augmentation.DEVICE] < augmentation.TELEPHONE_SHARE
    is_narrowband &= ~draw_mask(UNDETECTED_NARROWBAND_SHARE, len(audio))
    wideband = normalise_band(features, narrowband=False, convert=upload_array)
    return torch.where(is_narrowband[:, None, None], narrowband, wideband)


def render_speech(
    augmenter: Augmenter, excerpts: Excerpts, frame_count: int, channels: Tensor
) -> Tensor:
    audio = augmenter.render_voices(excerpts, ONSET_SAMPLES + frame_count * HOP_SAMPLES)
    onsets = draw_uniform(ONSET_SAMPLES, ONSET_SAMPLES + 800, len(audio), 1)
    is_silent = (torch.arange(audio.shape[1]) < onsets) & draw_mask(0.5, len(audio), 1)
    return augmenter.reverberate(audio * ~is_silent, channels)


class Batch(NamedTuple):
    features: Tensor
    voices: Tensor
    """Indices in the voice bank."""
    gains: Tensor
    """(count, 1): the gain of the previous excerpt's voice, which talks over this one."""

    def compute_targets(self, bank: VoiceBank) -> Tensor:
        targets = bank.embeddings[self.voices]
        return functional.normalize(targets + self.gains**2 * targets.roll(1, 0), dim=-1)


def draw_batch(network: CamPlusPlus, bank: VoiceBank, frame_count: int, total_frames: int) -> Batch:
    count = max(2, total_frames // max(frame_count, MIN_ROWS))
    voices = bank.draw_variants(torch.multinomial(bank.speaker_weights, count, True))
    channels = torch.rand(count, augmentation.CHANNEL_SIZE)
    excerpts = bank.draw_excerpts(voices).vary_voices()
    speech = render_speech(bank.augmenter, excerpts, frame_count, channels)
    gains = 10 ** (draw_uniform(-18, 0, count, 1) / 20) * draw_mask(OVERLAP_SHARE, count, 1)
    speech, snrs_db = speech + gains * speech.roll(1, 0), augmentation.draw_snrs_db(0.35, count)
    return Batch(record_features(network, bank.augmenter, speech, snrs_db, channels), voices, gains)


class LowRankUpdates:
    """Each convolution gains `up @ down`, in units of its inputs' and outputs' deviations."""

    def __init__(self, network: CamPlusPlus, features: Tensor) -> None:
        self._network, self._moments = network, list[tuple[Tensor, Tensor, Tensor]]()

        def observe(inputs: Tensor, outputs: Tensor) -> None:
            deviations, means = torch.std_mean(inputs.flatten(0, -2), 0)
            deviations = torch.maximum(deviations, 0.5 * deviations.mean())
            scales = 1 / deviations / len(deviations) ** 0.5
            self._moments.append((means, scales, outputs.flatten(0, -2).std(0)))

        network.embed_features(features, observe=observe)
        self.weights = {}
        for index, (means, _, deviations) in enumerate(self._moments):
            # The context-aware masks stay as they are: they read only the mean over time.
            if not _is_mask(network.convolutions[index].weight):
                self.weights[f"up{index}"] = torch.zeros(len(deviations), RANK)
                self.weights[f"down{index}"] = torch.randn(RANK, len(means)) / 4
                if len(network.layers.convolutions[index].node.input) > 2:
                    self.weights[f"bias{index}"] = torch.zeros(len(deviations))

    def list_updates(self, weights: Weights) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
        """Yield the index, the two factors and the change of the bias, in the export's units."""
        for index, (means, scales, deviations) in enumerate(self._moments):
            if f"up{index}" in weights:
                up = weights[f"up{index}"] * deviations[:, None]
                down = weights[f"down{index}"] * (4 * scales / RANK**0.5)
                bias = torch.zeros_like(deviations)
                if f"bias{index}" in weights:
                    bias = weights[f"bias{index}"] * deviations - up @ (down @ means)
                yield index, up, down, bias

    def apply_updates(self, weights: Weights) -> list[Parameters]:
        convolutions = list(self._network.convolutions)
        for index, up, down, change in self.list_updates(weights):
            weight, bias = convolutions[index]
            weight = torch.addmm(weight.flatten(1), up, down).view_as(weight)
            convolutions[index] = Parameters(weight, bias + change)
        return convolutions

    def export_updates(self, weights: Weights) -> dict[str, np.ndarray]:
        """Return the arrays that `spkstream.scorers.network.tuning` documents."""
        indices, ups, downs, biases = zip(*self.list_updates(weights), strict=True)
        bias = APPLIED_SHARE * torch.cat(biases)
        arrays = {"indices": np.array(indices), "bias": bias.detach().cpu().numpy()}
        for name, rows in (("up", APPLIED_SHARE * torch.cat(ups)), ("down", torch.cat(downs, 1).T)):
            scales = rows.abs().amax(1, keepdim=True) / 127 + 1e-30
            arrays[name] = (rows / scales).round().detach().cpu().numpy().astype(np.int8)
            arrays[f"{name}_scales"] = scales.detach().cpu().numpy()
        return arrays


def _is_mask(weight: Tensor) -> bool:
    return weight.shape in ((64, 128, 1), (32, 64, 1))


def tune_network(
    network: CamPlusPlus, bank: VoiceBank, held_back: VoiceBank, scale: float
) -> dict[str, np.ndarray]:
    updates = LowRankUpdates(network, draw_batch(network, bank, 100, FIXED_BATCH_FRAMES).features)
    loss_weights = torch.tensor([1, DIVERGENCE_WEIGHT])
    frame_counts = iter(np.resize(FRAME_COUNTS, round(STEP_COUNT * scale)).tolist())

    def compute_losses(weights: Weights, source: VoiceBank, *size: int) -> Tensor:
        batch = draw_batch(network, source, *size)
        features = batch.features.bfloat16() if batch.features.is_cuda else batch.features
        embeddings = network.embed_features(features, updates.apply_updates(weights))
        return source.compute_losses(embeddings, batch.compute_targets(source)) * loss_weights

    weights = {name: tensor.requires_grad_() for name, tensor in updates.weights.items()}
    optimise_weights(
        weights,
        [torch.optim.AdamW(weights.values(), weight_decay=WEIGHT_DECAY, fused=True)],
        lambda each: compute_losses(each, bank, next(frame_counts), BATCH_FRAMES),
        Schedule(round(STEP_COUNT * scale), LEARNING_RATE),
        lambda each: torch.cat(
            [compute_losses(each, held_back, n, FIXED_BATCH_FRAMES) for n in (50, 150)]
        ),
    )
    return updates.export_updates(weights)
