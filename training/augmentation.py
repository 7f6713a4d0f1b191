"""Random voices, rooms, noises and devices, in batches on the GPU.

`SceneSimulator` supplies the impulse responses and noises, but is a thousand times too slow to
render each batch.
"""

from typing import NamedTuple

import numpy as np
import soxr
import torch
from torch import Tensor
from torch.nn import functional

from spkstream.audio.framing import SAMPLE_RATE
from spkstream.audio.spectra import FFT_BIN_COUNT, FFT_SAMPLES
from spkstream.calibration.corpus import CleanSpeech
from spkstream.calibration.effects import STFT_HOP, STFT_WINDOW, get_envelope_matrix
from spkstream.calibration.simulation import SceneSimulator
from training.optimisation import upload_array

ROOM_COUNT, POSITION_COUNT, RESPONSE_SAMPLES = 1500, 4, 8000
OVERSAMPLING = 2  # so that linear interpolation can resample
LEAD_SAMPLES = 6400
"""Noise alone, before the speech of each recording."""
CHANNEL_SIZE = 24
ROOM, NOISE, DEVICE = range(3)
"""Columns of a channel. It is a row of uniform random numbers, so that excerpts can share one."""
TELEPHONE_SHARE, GATE_START, SUPPRESSION_START, NO_DEVICE = 0.27, 0.84, 0.88, 0.5


class Excerpts(NamedTuple):
    """What to say. Each field is (count,)."""

    speakers: Tensor
    starts: Tensor
    """As a fraction of the speaker's audio, which is circular."""
    shares: Tensor
    """The fraction from `starts` on that may be used. It repeats if it is too short."""
    pitches: Tensor
    formants: Tensor

    def vary_voices(self) -> "Excerpts":
        """Return the same voices on another day. Some are raised."""
        count = len(self.speakers)
        raised = draw_uniform(0.08, 0.35, count) * draw_mask(0.08, count)
        return self._replace(
            pitches=(self.pitches * (draw_normal(0.04, count) + raised).exp()).clamp(0.68, 1.6),
            formants=self.formants * (draw_normal(0.01, count) + 0.08 * raised).exp(),
        )


def draw_uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def draw_normal(deviation: float, *shape: int) -> Tensor:
    return torch.randn(shape) * deviation


def draw_mask(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def draw_snrs_db(noisy_share: float, count: int) -> Tensor:
    is_noisy = draw_mask(noisy_share, count)
    return torch.where(is_noisy, draw_uniform(-2, 15, count), draw_uniform(15, 55, count))


def normalise_rms(audio: Tensor) -> Tensor:
    return audio * (audio.square().mean(-1, keepdim=True) + 1e-10).rsqrt()


class Augmenter:
    """Audio is (count, samples)."""

    def __init__(self, simulator: SceneSimulator) -> None:
        speakers = simulator.corpus.speakers
        fluent = (CleanSpeech.concatenate(s.sessions).limit_pauses(4).audio for s in speakers)
        voices = [upload_array(soxr.resample(audio, 1, OVERSAMPLING)).half() for audio in fluent]
        self.lengths = torch.tensor([len(voice) for voice in voices])
        self._speech, self._offsets = torch.cat(voices), self.lengths.cumsum(0) - self.lengths
        responses = np.zeros((ROOM_COUNT, POSITION_COUNT, RESPONSE_SAMPLES), np.float32)
        for index, room in enumerate(responses):
            drawn = simulator.draw_impulse_responses(POSITION_COUNT, is_close=index % 4 == 0)
            for position, response in zip(room, drawn, strict=True):
                position[: len(response)] = response[:RESPONSE_SAMPLES]
        self._responses = upload_array(responses)
        self._noises = torch.stack([upload_array(noise) for noise in simulator.noises])
        self._window = upload_array(STFT_WINDOW)
        self._envelope_matrix = upload_array(get_envelope_matrix())
        self._bins = torch.arange(FFT_BIN_COUNT).float()
        self._frequencies_hz = (self._bins + 0.01) * (SAMPLE_RATE / FFT_SAMPLES)
        mels = torch.log1p(self._frequencies_hz / 700)
        orders = torch.arange(1, 13).float()[:, None]
        self._ripples = torch.cos(orders * mels * (np.pi / mels[-1])) / orders**0.7

    def render_voices(self, excerpts: Excerpts, sample_count: int) -> Tensor:
        """Close recordings of unit RMS."""
        spectra = self._analyse(self._resample(excerpts, sample_count))
        magnitudes = spectra.abs()
        floor = 3e-3 * magnitudes.amax(-1, keepdim=True) + 1e-9
        envelopes = (magnitudes + floor).log() @ self._envelope_matrix
        sources = (self._bins * (excerpts.pitches / excerpts.formants)[:, None]).round().long()
        sources = sources.clamp(max=FFT_BIN_COUNT - 1)[:, None].expand_as(envelopes)
        gains = (envelopes.gather(2, sources) - envelopes).clamp(-3, 3).exp()
        return normalise_rms(self._synthesise(spectra * gains, sample_count))

    def reverberate(self, audio: Tensor, channels: Tensor) -> Tensor:
        """Play each from a random position in its channel's room. Unit RMS."""
        rooms = (channels[:, ROOM] * ROOM_COUNT).long().clamp(max=ROOM_COUNT - 1)
        responses = self._responses[rooms, torch.randint_like(rooms, POSITION_COUNT)]
        size = 1 << (audio.shape[1] + RESPONSE_SAMPLES).bit_length()
        wet = torch.fft.irfft(torch.fft.rfft(audio, size) * torch.fft.rfft(responses, size))
        return normalise_rms(wet[:, : audio.shape[1]])

    def record(self, speech: Tensor, snrs_db: Tensor, channels: Tensor) -> Tensor:
        """Add `LEAD_SAMPLES` before `speech`, then noise, and apply the channel's device."""
        audio = functional.pad(speech, (LEAD_SAMPLES, 0))
        sample_count, noise_count = audio.shape[1], len(self._noises)
        sources = (channels[:, NOISE] * noise_count).long().clamp(max=noise_count - 1)
        starts = torch.randint_like(sources, self._noises.shape[1] - sample_count)
        noise = self._noises.unfold(1, sample_count, 1)[sources, starts]
        gains = (10 ** (-snrs_db / 10) / (noise.square().mean(1) + 0.01)).sqrt()
        spectra = self._analyse(audio + noise * gains[:, None])
        return self._synthesise(self._apply_device(spectra, channels), sample_count)

    def _resample(self, excerpts: Excerpts, sample_count: int) -> Tensor:
        lengths = self.lengths[excerpts.speakers][:, None]
        positions = torch.arange(sample_count) * OVERSAMPLING * excerpts.pitches[:, None]
        indices = positions.long()
        fractions = positions - indices
        indices %= (excerpts.shares[:, None] * lengths).long()
        indices = (indices + (excerpts.starts[:, None] * lengths).long()) % (lengths - 1)
        indices += self._offsets[excerpts.speakers][:, None]
        return self._speech[indices].float().lerp(self._speech[indices + 1].float(), fractions)

    def _analyse(self, audio: Tensor) -> Tensor:
        frames = functional.pad(audio, (STFT_HOP, FFT_SAMPLES)).unfold(1, FFT_SAMPLES, STFT_HOP)
        return torch.fft.rfft(frames * self._window)

    def _synthesise(self, spectra: Tensor, sample_count: int) -> Tensor:
        frames = torch.fft.irfft(spectra) * self._window
        return (frames[:, :-1, STFT_HOP:] + frames[:, 1:, :STFT_HOP]).flatten(1)[:, :sample_count]

    def _apply_device(self, spectra: Tensor, channels: Tensor) -> Tensor:
        kind, strength, floor, low, high, has_low_cut = channels[:, DEVICE:8, None, None].unbind(1)
        is_telephone, is_suppressed = kind < TELEPHONE_SHARE, kind > SUPPRESSION_START
        # Telephones often suppress noise too.
        is_suppressed = is_suppressed | (kind < TELEPHONE_SHARE / 6)
        powers = spectra.abs().square()
        noise = powers[:, 1 : LEAD_SAMPLES // STFT_HOP].mean(1, keepdim=True)
        gains = 1 - (1 + 9 * strength) * is_suppressed * noise / (powers + 1e-20)
        totals = powers.sum(-1, keepdim=True)
        is_quiet = totals < totals.amax(1, keepdim=True) * 10 ** (-1.8 - 1.5 * strength)
        gains *= ~(is_quiet & (kind > GATE_START) & ~is_suppressed)
        gains = torch.maximum(gains, 10 ** (-1.2 - 2.2 * floor))
        low_hz = torch.where(is_telephone | (has_low_cut < 0.2), 60 + 320 * low, 20)
        high_hz = torch.where(is_telephone, 3200 + 700 * high, 5500 + 9000 * high)
        frequencies_hz = self._frequencies_hz
        response = 1 / (1 + (low_hz / frequencies_hz) ** 8) / (1 + (frequencies_hz / high_hz) ** 16)
        ripples_db = (channels[:, 8:20] - 0.5) * 8 * channels[:, 20:21]
        gains *= response * 10 ** (ripples_db @ self._ripples / 10)[:, None]
        # A logarithmic codec's noise is white, and follows the level of the signal.
        codec_gains = is_telephone * 10 ** (-2.4 - 2 * channels[:, 21, None, None])
        codec_powers = (powers * gains).mean(-1, keepdim=True) * codec_gains
        spectra = spectra * gains.sqrt() + torch.randn_like(spectra) * codec_powers.sqrt()
        return spectra * ~(is_telephone & (frequencies_hz > 3950))
