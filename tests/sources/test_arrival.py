"""The checks on a sender's speed, against a simulated clock."""

import numpy as np
import pytest

from spkstream.audio.framing import BLOCK_SAMPLES, SAMPLE_RATE
from spkstream.errors import SpkstreamError
from spkstream.sources.arrival import RateVerifier
from spkstream.sources.remote import FloodError, SpeedLimiter
from spkstream.sources.udp import MIN_RATE_DEVIATION


def make_send_times(speed, packet_s, duration_s=20):
    return np.arange(0, duration_s, packet_s / speed)


def add_jitter(times_s, mean_delay_s, seed):
    delays_s = np.random.default_rng(seed).exponential(mean_delay_s, len(times_s))
    return np.maximum.accumulate(times_s + delays_s)


def deliver(times_s, packet_s, declared_rate=SAMPLE_RATE, verifier=None):
    """Return the seconds passed on, the time of the first block, and the error if any."""
    verifier = verifier or RateVerifier(str, MIN_RATE_DEVIATION)
    packet = np.zeros(round(packet_s * SAMPLE_RATE), np.float32)
    events = [(time_s, packet) for time_s in times_s]
    events += [(times_s[-1] + tick / 4, packet[:0]) for tick in range(1, 20)]
    passed_s, first_block_at = 0.0, None
    try:
        for time_s, samples in events:
            blocks = verifier.feed(samples, declared_rate, time_s)
            assert len(blocks) % BLOCK_SAMPLES == 0
            passed_s += len(blocks) / SAMPLE_RATE
            first_block_at = time_s if len(blocks) and first_block_at is None else first_block_at
    except SpkstreamError as error:
        return passed_s, first_block_at, str(error)
    return passed_s, first_block_at, None


@pytest.mark.parametrize("packet_s", [0.008, 0.032, 0.128])
@pytest.mark.parametrize(
    ("actual_rate", "declared_rate"),
    [
        *((rate, 16_000) for rate in (8_000, 11_025, 22_050, 24_000, 32_000, 44_100, 48_000)),
        (16_000, 48_000),
        (44_100, 48_000),
    ],
)
def test_a_wrong_rate_is_named_before_any_audio_passes(actual_rate, declared_rate, packet_s):
    times_s = add_jitter(make_send_times(actual_rate / declared_rate, packet_s), 0.005, seed=0)
    assert deliver(times_s, packet_s, declared_rate) == (0, None, str(actual_rate))


def test_audio_at_the_right_rate_passes_within_about_a_second():
    passed_s, first_block_at, error = deliver(make_send_times(1, 0.032), 0.032)
    assert (passed_s, error) == (pytest.approx(20, abs=0.15), None)
    assert first_block_at < 1.1


NETWORK_FAULTS = {
    "jitter": lambda times, rng: add_jitter(times, 0.05, rng),
    "wifi power saving": lambda times, _: np.ceil(times / 0.3072) * 0.3072,
    "one burst a second": lambda times, _: np.ceil(times),
    "backlog at the start": lambda times, _: np.maximum(times, 3),
    "stall": lambda times, _: np.where((times > 5) & (times < 8), 8, times),
    "outage": lambda times, _: times[(times < 5) | (times > 8)],
    "25% loss": lambda times, rng: times[rng.random(len(times)) > 0.25],
    "sent only during speech": lambda times, _: times[times % 1.2 < 0.6],
    "all at once": lambda times, _: 0 * times[:100],
    "a fast clock": lambda times, _: times / 1.2,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", NETWORK_FAULTS)
def test_a_bad_network_is_not_a_wrong_rate_and_no_audio_is_lost(fault, seed):
    times_s = NETWORK_FAULTS[fault](make_send_times(1, 0.032), np.random.default_rng(seed))
    passed_s, _, error = deliver(times_s, 0.032)
    assert (passed_s, error) == (pytest.approx(0.032 * len(times_s), abs=0.1), None)


def test_a_sender_that_changes_rate_is_stopped_and_recovers():
    verifier = RateVerifier(str, MIN_RATE_DEVIATION)
    times_s = np.concatenate([make_send_times(1, 0.032, 5), 5 + make_send_times(0.5, 0.032)])
    passed_s, _, error = deliver(times_s, 0.032, verifier=verifier)
    assert error == "8000"
    assert passed_s < 5.7
    verifier.reset()
    passed_s, _, error = deliver(30 + make_send_times(1, 0.032, 5), 0.032, verifier=verifier)
    assert (passed_s, error, verifier.mismatch) == (pytest.approx(5, abs=0.1), None, None)


def test_a_burst_is_admitted_and_a_flood_is_blocked_until_it_ends():
    now_s = 1.0
    limiter, block = SpeedLimiter(lambda: now_s), np.zeros(BLOCK_SAMPLES)

    def count_admitted(block_count, speed):
        nonlocal now_s
        admitted_count = 0
        for _ in range(block_count):
            now_s += 0.1 / speed
            try:
                admitted_count += limiter.admit(block)
            except FloodError:
                now_s += 4  # until the source is reopened
        return admitted_count

    assert (count_admitted(40, 1000), count_admitted(1000, 1)) == (40, 1000)
    assert count_admitted(400, 2) < 330
    assert count_admitted(1000, 2) == 0
    assert count_admitted(100, 1) > 70
