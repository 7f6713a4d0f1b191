"""Kaldi-compatible log mel filterbank features, configured from a speaker model's metadata.

kaldi-native-fbank provides the window and the filters. Its own extractor passes every sample
through a Python list, which takes three times as long as transforming all frames at once.
"""

from collections.abc import Mapping

import kaldi_native_fbank as kaldi
import numpy as np

from spkstream.audio.framing import SAMPLE_RATE, FloatArray
from spkstream.audio.spectra import transform_frames, view_frames

MIN_ENERGY = np.finfo(np.float32).eps


def build_fbank_options(metadata: Mapping[str, str]) -> kaldi.FbankOptions:
    """Return the front end for a model with sherpa-onnx's `metadata`.

    3D-Speaker and NeMo models get sherpa-onnx's settings. WeSpeaker models get the settings of
    WeSpeaker's own `compute_fbank`, which the metadata does not record.
    """
    options = kaldi.FbankOptions()
    framing, mel = options.frame_opts, options.mel_opts
    framing.dither, framing.snip_edges = 0, False
    framing.samp_freq = int(metadata["sample_rate"])
    mel.num_bins, mel.high_freq = 80, -400  # Hz, relative to the Nyquist frequency if not positive
    if metadata["framework"] == "wespeaker":
        framing.snip_edges, framing.window_type, mel.high_freq = True, "hamming", 0
    elif metadata["framework"] == "nemo":
        framing.snip_edges, framing.remove_dc_offset = True, False
        framing.frame_length_ms = int(metadata["window_size_ms"])
        framing.frame_shift_ms = int(metadata["window_stride_ms"])
        framing.window_type = metadata.get("window_type", "povey")
        mel.num_bins, mel.low_freq, mel.is_librosa = int(metadata["feat_dim"]), 0, True
    return options


class Filterbank:
    """Computes the features that `kaldi_native_fbank.OnlineFbank(options)` does."""

    def __init__(self, options: kaldi.FbankOptions) -> None:
        framing = self._framing = options.frame_opts
        self._sample_rate = int(framing.samp_freq)
        self._hop_samples = int(self._sample_rate * framing.frame_shift_ms / 1000)
        self.window = np.array(kaldi.FeatureWindowFunction(framing).window, np.float32)
        self.filters = np.array(kaldi.MelBanks(options.mel_opts, framing).get_matrix()).T.copy()

    def compute_features(self, audio: FloatArray) -> FloatArray:
        """Return (frames, bins) natural-log mel energies of `audio`: (samples,), 16 kHz."""
        if self._sample_rate != SAMPLE_RATE:
            import soxr

            audio = soxr.resample(audio, SAMPLE_RATE, self._sample_rate)
        audio = self._pad_audio(audio.astype(np.float32, copy=False))
        coefficient, size = self._framing.preemph_coeff, 2 * (len(self.filters) - 1)
        filtered = audio.copy()
        filtered[1:] -= coefficient * audio[:-1]
        frames = view_frames(audio, len(self.window), self._hop_samples)
        dc_gain = self._framing.remove_dc_offset * (1 - coefficient) / len(self.window)
        offsets = np.einsum("ij->i", frames) * dc_gain
        emphasised = view_frames(filtered, len(self.window), self._hop_samples) - offsets[:, None]
        emphasised[:, 0] = (1 - coefficient) * frames[:, 0] - offsets  # it has no predecessor
        energies = transform_frames(emphasised, self.window, size) @ self.filters * size
        return np.log(np.maximum(energies, MIN_ENERGY))

    def _pad_audio(self, audio: FloatArray) -> FloatArray:
        """Without `snip_edges`, mirror the edges so that a frame is centred on each hop."""
        if self._framing.snip_edges:
            return audio
        size, hop = len(self.window), self._hop_samples
        lead_count, frame_count = size // 2 - hop // 2, (len(audio) + hop // 2) // hop
        return np.pad(audio, (lead_count, size), "symmetric")[: size + (frame_count - 1) * hop]
