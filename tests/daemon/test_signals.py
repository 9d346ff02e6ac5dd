import signal

import pytest

from monitor.daemon.signals import SignalRequests


@pytest.fixture
def requests():
    numbers = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
    before = list(map(signal.getsignal, numbers))
    requests = SignalRequests()
    requests.listen()
    yield requests
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_stop_does_not_wait_for_a_reference_to_be_fitted(requests, number, status):
    requests.exit_at_once()
    with pytest.raises(SystemExit) as ended:
        signal.raise_signal(number)
    assert ended.value.code == status


def test_once_work_has_begun_a_stop_is_a_request(requests):
    requests.exit_at_once()
    requests.wait_for_work()
    signal.raise_signal(signal.SIGTERM)
    assert requests.stop.wait(5)
