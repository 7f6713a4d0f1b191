"""Training voices, each with the embedding that the exported CAM++ gives its clean speech.

CAM++ has heard 200,000 speakers, so these targets carry more than our own speakers' labels do.
A speaker with another pitch and other formants is a new voice.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spkstream.audio.framing import HOP_SAMPLES
from spkstream.calibration.simulation import SceneSimulator
from training.augmentation import Augmenter, Excerpts, draw_mask, draw_normal
from training.campplus import CamPlusPlus

UNALTERED_SHARE = 0.3
EXCERPT_COUNT, EXCERPT_FRAMES, BATCH_VOICES = 5, 200, 200
COSINE_SCALE = 20


def draw_voice_shifts(is_altered: Tensor) -> tuple[Tensor, Tensor]:
    """Return factors for the pitch and for the formants, which are 1 unless `is_altered`."""
    formants = draw_normal(0.08, len(is_altered)).clamp(-0.18, 0.22) * is_altered
    return (formants + draw_normal(0.1, len(is_altered)) * is_altered).exp(), formants.exp()


class VoiceBank:
    """Voice `speaker * variant_count` is the speaker unaltered."""

    def __init__(self, simulator: SceneSimulator, teacher: CamPlusPlus, variant_count: int) -> None:
        self.augmenter, self._variant_count = Augmenter(simulator), variant_count
        self._teacher = teacher
        self.domains = np.array([speaker.domain for speaker in simulator.corpus.speakers])
        self.speaker_weights = self.augmenter.lengths.float() ** 0.7
        voices = torch.arange(len(self.speaker_weights) * variant_count)
        is_altered = voices % variant_count > 0
        self._pitches, self._formants = draw_voice_shifts(is_altered)

    @cached_property
    def embeddings(self) -> Tensor:
        """(voices, size). Slow to compute, and not every stage needs it."""
        batches = torch.arange(len(self._pitches)).split(BATCH_VOICES)
        return torch.cat([self._embed_voices(batch) for batch in batches])

    @cached_property
    def _centre(self) -> Tensor:
        return self.embeddings.mean(0)

    @cached_property
    def _prototypes(self) -> Tensor:
        return self._centre_embeddings(self.embeddings)

    def draw_variants(self, speakers: Tensor) -> Tensor:
        variants = torch.randint_like(speakers, self._variant_count)
        return speakers * self._variant_count + variants * ~draw_mask(
            UNALTERED_SHARE, len(speakers)
        )

    def draw_excerpts(self, voices: Tensor) -> Excerpts:
        starts = torch.rand(len(voices))
        fields = starts, torch.ones_like(starts), self._pitches[voices], self._formants[voices]
        return Excerpts(voices // self._variant_count, *fields)

    def compute_losses(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        """For unit vectors: the cosine distance, and the divergence of the matches in the bank."""
        centred = self._centre_embeddings(embeddings), self._centre_embeddings(targets)
        logits, expected = (
            (COSINE_SCALE * v @ self._prototypes.T).log_softmax(-1) for v in centred
        )
        divergence = functional.kl_div(logits, expected, reduction="batchmean", log_target=True)
        return torch.stack([1 - torch.mul(*centred).sum(-1).mean(), divergence])

    def _centre_embeddings(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings - self._centre, dim=-1)

    def _embed_voices(self, voices: Tensor) -> Tensor:
        excerpts = self.draw_excerpts(voices.repeat(EXCERPT_COUNT))
        starts = (torch.arange(EXCERPT_COUNT) / EXCERPT_COUNT).repeat_interleave(len(voices))
        excerpts = excerpts._replace(starts=starts)
        audio = self.augmenter.render_voices(excerpts, EXCERPT_FRAMES * HOP_SAMPLES)
        features = self._teacher.compute_features(audio)
        embeddings = self._teacher.embed_features(features - features.mean(1, keepdim=True))
        return functional.normalize(embeddings.unflatten(0, (EXCERPT_COUNT, -1)).sum(0), dim=-1)
