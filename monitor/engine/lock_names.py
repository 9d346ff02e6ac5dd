"""Locks that go by a monitor's name, for those who have no more of it than that."""


def evaluating_lock(monitor: str) -> str:
    """The name of the lock that whoever writes the monitor's history or alerts must hold."""
    return f"evaluate {monitor}"
