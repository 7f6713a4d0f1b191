from hypothesis import given
from hypothesis import strategies as st

from spkstream.runtime.backoff import MAX_RETRY_S, MIN_RETRY_S, Backoff


def test_delay_doubles_up_to_the_maximum_until_reset():
    backoff = Backoff()
    assert [backoff.next_delay() for _ in range(6)] == [0.5, 1, 2, 4, 4, 4]
    backoff.reset()
    assert backoff.next_delay() == 0.5


def test_attempt_duration_counts_toward_the_delay():
    backoff = Backoff(1, 8)
    assert [backoff.next_delay(elapsed_s=3) for _ in range(5)] == [1, 1, 1, 5, 5]


@given(st.lists(st.floats(0, 1e6)))
def test_delay_stays_within_bounds(durations_s):
    backoff = Backoff()
    assert all(MIN_RETRY_S <= backoff.next_delay(x) <= MAX_RETRY_S for x in durations_s)
