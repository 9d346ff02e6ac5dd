"""The sd_notify protocol. Without a service manager it does nothing."""

import logging
import os
import socket

log = logging.getLogger(__name__)


def notify(*assignments: str) -> None:
    """Send `KEY=value` lines to the service manager."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    message = "\n".join(line.replace("\n", " ") for line in assignments)
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, address)
    except OSError as error:
        log.debug("cannot notify systemd: %s", error)


def watchdog_seconds() -> float | None:
    """How long the service manager waits for a sign of life, if it watches this process."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 1e6 or None if microseconds.isdecimal() and ours else None
