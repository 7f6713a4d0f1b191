"""CAM++ and its front end in PyTorch, for up to 200 frames."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spkstream.audio.framing import HOP_SAMPLES
from spkstream.audio.labelled import ENROLMENT_RMS
from spkstream.scorers.filterbank import MIN_ENERGY, Filterbank, build_fbank_options
from spkstream.scorers.network.campplus import DENSE_BLOCKS, RESIDUAL_STRIDES, read_layers
from spkstream.scorers.network.onnx_format import read_model
from training.augmentation import normalise_rms
from training.optimisation import upload_array

Observer = Callable[[Tensor, Tensor], None]
"""Receives each convolution's input patches and its outputs, with the channels last."""


class Parameters(NamedTuple):
    weight: Tensor
    bias: Tensor


class CamPlusPlus:
    """A 1-D convolution's weight is a matrix, whose columns are (input channel, tap)."""

    def __init__(self, path: Path) -> None:
        export = read_model(path)
        self.layers = read_layers(export)
        self.convolutions, self._batch_norms = (
            [Parameters(upload_array(layer.weight), upload_array(layer.bias)) for layer in kind]
            for kind in self.layers
        )
        options = build_fbank_options({entry.key: entry.value for entry in export.metadata_props})
        filterbank, self._pre_emphasis = Filterbank(options), options.frame_opts.preemph_coeff
        self._window, self._filters = map(upload_array, (filterbank.window, filterbank.filters))

    def compute_features(self, audio: Tensor) -> Tensor:
        """`EmbeddingExtractor.compute_features` for (count, samples)."""
        size = len(self._window)
        audio = normalise_rms(audio) * ENROLMENT_RMS
        audio = functional.pad(audio, ((size - HOP_SAMPLES) // 2,) * 2, "reflect")
        frames = audio.unfold(1, size, HOP_SAMPLES)
        frames = frames - frames.mean(-1, keepdim=True)
        frames = frames - self._pre_emphasis * torch.cat([frames[..., :1], frames[..., :-1]], -1)
        powers = torch.fft.rfft(frames * self._window, 2 * len(self._filters) - 2).abs().square()
        return (powers @ self._filters).clamp(min=float(MIN_ENERGY)).log()

    def embed_features(
        self,
        features: Tensor,
        convolutions: list[Parameters] | None = None,
        observe: Observer | None = None,
    ) -> Tensor:
        """Return unit embeddings of normalised (count, frames, bins), computed in their type."""
        weights, batch_norms = iter(convolutions or self.convolutions), iter(self._batch_norms)

        def convolve_planes(x: Tensor, stride: int) -> Tensor:
            weight, bias = (part.to(x.dtype) for part in next(weights))
            size = weight.shape[-1]
            outputs = functional.conv2d(x, weight, bias, (stride, 1), size // 2)
            if observe:
                observe(
                    functional.unfold(x[:32], size, padding=size // 2).mT, outputs.movedim(1, -1)
                )
            return outputs

        def convolve(x: Tensor, dilation: int = 1, stride: int = 1) -> Tensor:
            weight, bias = (part.to(x.dtype) for part in next(weights))
            if (reach := weight.shape[-1] // 2 * dilation) > 0:
                padded = functional.pad(x, (0, 0, reach, reach))
                starts = range(0, 2 * reach + 1, dilation)
                x = torch.stack([padded[:, i : i + x.shape[1] : stride] for i in starts], -1)
                x = x.flatten(2)
            outputs = functional.linear(x, weight.flatten(1), bias)
            if observe:
                observe(x, outputs)
            return outputs

        def normalise_batch(x: Tensor) -> Tensor:
            gain, bias = next(batch_norms)
            return torch.addcmul(bias.to(x.dtype), x, gain.to(x.dtype))

        x = convolve_planes(features.mT[:, None], 1).relu()
        x = x.contiguous(memory_format=torch.channels_last)
        for stride in RESIDUAL_STRIDES:
            branch = convolve_planes(convolve_planes(x, stride).relu(), 1)
            x = (branch + (convolve_planes(x, stride) if stride > 1 else x)).relu()
        x = convolve(convolve_planes(x, 2).relu().flatten(1, 2).mT, stride=2).relu()
        for layer_count, dilation in DENSE_BLOCKS:
            for _ in range(layer_count):
                hidden = convolve(normalise_batch(x).relu()).relu()
                local = convolve(hidden, dilation)
                mask = convolve(convolve(2 * hidden.mean(1, keepdim=True)).relu()).sigmoid()
                x = torch.cat([x, local * mask], -1)
            x = convolve(normalise_batch(x).relu())
        variances, means = torch.var_mean(x.relu().float(), 1, keepdim=True)
        statistics = torch.cat([means, (variances + np.float32(1e-8)).sqrt()], -1)
        return functional.normalize(normalise_batch(convolve(statistics))[:, 0], dim=-1)
