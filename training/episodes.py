"""Episodes for the frame encoder: groups of voices to enrol, and other speech of theirs.

A group is often one domain on one channel, so that neither is evidence of identity.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from spkstream.audio.frame_buffer import BAND_COUNT, POWER_FLOOR
from spkstream.audio.framing import HOP_SAMPLES
from spkstream.audio.spectra import FFT_SAMPLES, WINDOW_SAMPLES, get_mel_filterbank
from spkstream.scorers.learned import encoder
from spkstream.scorers.learned.encoder import WINDOW_HOP_FRAMES
from training import augmentation
from training.augmentation import LEAD_SAMPLES, Excerpts, draw_mask, draw_uniform
from training.optimisation import upload_array
from training.voice_bank import VoiceBank, draw_voice_shifts

GROUP_SIZE, TEST_COUNT, TEST_SHARE = 48, 2, 0.36
ENROLMENT_WINDOWS, TEST_WINDOWS = 80, 20
SAME_VOICE_FORMANT_RATIO = 0.06
OVERLAP_SHARE = 0.12


class Recordings(NamedTuple):
    powers: Tensor
    """(groups, recordings, frames, BAND_COUNT)"""
    noise: Tensor
    """(groups, recordings, BAND_COUNT)"""


class Episode(NamedTuple):
    enrolments: Recordings
    tests: Recordings
    targets: Tensor
    """(groups, tests, voices): the gain of each voice in each test."""
    is_ignored: Tensor
    """The same shape: a voice too like the test's to count as another."""
    embeddings: Tensor
    """(groups, voices, size), from the voice bank."""


class EpisodeSampler:
    def __init__(self, bank: VoiceBank, group_count: int) -> None:
        self._bank, self._augmenter, self._group_count = bank, bank.augmenter, group_count
        membership = upload_array(bank.domains == bank.domains[:, None])
        self._domain_weights = membership * bank.speaker_weights
        self._window = torch.hann_window(WINDOW_SAMPLES + 2, periodic=False)[1:-1]
        self._filterbank = upload_array(get_mel_filterbank(BAND_COUNT))

    def draw_episode(self) -> Episode:
        groups, indices = self._group_count, self._draw_voices()
        voices = self._bank.draw_excerpts(indices)
        # Half of each group are voices that never recur, and so are in no bank.
        is_new = torch.arange(len(indices)) % GROUP_SIZE < GROUP_SIZE // 2
        pitches, formants = draw_voice_shifts(is_new)
        voices = voices._replace(
            pitches=pitches.where(is_new, voices.pitches),
            formants=formants.where(is_new, voices.formants),
        )
        shared = torch.rand(groups, augmentation.CHANNEL_SIZE).repeat_interleave(GROUP_SIZE, 0)
        enrolments = self._record_enrolments(voices, shared)
        tests, targets = self._record_tests(voices, shared)
        speakers, formants = voices.speakers.view(groups, -1), voices.formants.view(groups, -1)
        is_twin = (speakers[:, None] == speakers[..., None]) & (
            (formants[:, None] / formants[..., None]).log().abs() < SAME_VOICE_FORMANT_RATIO
        )
        is_ignored = is_twin.repeat_interleave(TEST_COUNT, 1) & (targets == 0)
        expected = self._bank.embeddings[indices].unflatten(0, (groups, -1))
        return Episode(enrolments, tests, targets, is_ignored, expected)

    def _draw_voices(self) -> Tensor:
        groups, all_domains = self._group_count, self._bank.speaker_weights
        one_domain = self._domain_weights[torch.multinomial(all_domains, groups, True)]
        odds = torch.where(draw_mask(0.6, groups, 1), one_domain, all_domains)
        speakers = torch.multinomial(odds, GROUP_SIZE, True)
        speakers[:, : GROUP_SIZE // 6] = speakers[:, -GROUP_SIZE // 6 :]  # on one microphone
        return self._bank.draw_variants(speakers.ravel())

    def _record_enrolments(self, voices: Excerpts, shared: Tensor) -> Recordings:
        count, own, augmenter = len(shared), torch.rand_like(shared), self._augmenter
        is_shared = draw_mask(0.5, self._group_count).repeat_interleave(GROUP_SIZE)
        device = own[:, augmentation.DEVICE]
        device.masked_fill_(draw_mask(0.8, count), augmentation.NO_DEVICE)
        channels = torch.where(is_shared[:, None], shared, own)
        excerpts = voices._replace(
            starts=voices.starts + TEST_SHARE + 0.01, shares=voices.shares * (0.98 - TEST_SHARE)
        )
        dry = augmenter.render_voices(excerpts, _count_samples(ENROLMENT_WINDOWS))
        is_reverberant = (is_shared | draw_mask(0.5, count))[:, None]
        speech = torch.where(is_reverberant, augmenter.reverberate(dry, channels), dry)
        snrs_db = torch.where(is_shared, draw_uniform(8, 45, count), draw_uniform(20, 70, count))
        powers = self._compute_powers(augmenter.record(speech, snrs_db, channels)[:, LEAD_SAMPLES:])
        return Recordings(powers, powers[:, :, 0] * 0)

    def _record_tests(self, voices: Excerpts, shared: Tensor) -> tuple[Recordings, Tensor]:
        """Also returns `Episode.targets`."""
        groups, count, augmenter = self._group_count, len(shared) * TEST_COUNT, self._augmenter
        voices = Excerpts(*(field.repeat_interleave(TEST_COUNT) for field in voices))
        share = TEST_SHARE / TEST_COUNT
        starts = voices.starts + torch.arange(count) % TEST_COUNT * share
        excerpts = voices._replace(starts=starts, shares=voices.shares * share).vary_voices()
        channels = shared.repeat_interleave(TEST_COUNT, 0)
        is_separate = draw_mask(0.3, groups).repeat_interleave(count // groups)
        channels = torch.where(is_separate[:, None], torch.rand_like(channels), channels)
        dry = augmenter.render_voices(excerpts, _count_samples(TEST_WINDOWS))
        # At a turn's start, most of the first window is silence, or another voice.
        onsets = draw_uniform(-1.0, 0.8, count, 1) * encoder.WINDOW_FRAMES * HOP_SAMPLES
        is_before = torch.arange(dry.shape[1]) < onsets
        dry = torch.where(is_before, dry.roll(3 * TEST_COUNT, 0) * draw_mask(0.2, count, 1), dry)
        speech = augmenter.reverberate(dry, channels).unflatten(0, (groups, -1))
        gains = 10 ** (draw_uniform(-8, 2, groups, count // groups, 1) / 20)
        gains *= draw_mask(OVERLAP_SHARE, *gains.shape)
        speech = (speech + speech.roll(TEST_COUNT, 1) * gains).flatten(0, 1)
        own = torch.eye(GROUP_SIZE).repeat_interleave(TEST_COUNT, 0)
        audio = augmenter.record(speech, augmentation.draw_snrs_db(0.45, count), channels)
        noise = self._compute_powers(audio[:, :LEAD_SAMPLES]).mean(2)
        # The noise may have changed, or never been heard alone.
        is_stale = draw_mask(0.1, *gains.shape)
        noise = torch.where(is_stale, noise.roll(1, 1), noise)
        recordings = Recordings(self._compute_powers(audio[:, LEAD_SAMPLES:]), noise)
        return recordings, own + own.roll(TEST_COUNT, 0) * gains

    def _compute_powers(self, audio: Tensor) -> Tensor:
        frames = audio.unfold(1, WINDOW_SAMPLES, HOP_SAMPLES) * self._window
        powers = torch.fft.rfft(frames, FFT_SAMPLES).abs().square() @ self._filterbank
        return powers.unflatten(0, (self._group_count, -1)) * 1e-6 + POWER_FLOOR


def _count_samples(window_count: int) -> int:
    frame_count = encoder.WINDOW_FRAMES + (window_count - 1) * WINDOW_HOP_FRAMES
    return (frame_count - 1) * HOP_SAMPLES + WINDOW_SAMPLES
