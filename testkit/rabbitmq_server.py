"""A private RabbitMQ node, of any version that is installed somewhere."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from testkit.servers import HOST, free_port, is_listening, wait_until


@contextmanager
def rabbitmq_server(program: Path, folder: Path):
    """`program` is its `rabbitmq-server`, with Erlang beside it or on the PATH. Gives the port."""
    folder.mkdir()
    port, names_port = free_port(), free_port()
    settings = [
        f"listeners.tcp.1 = {HOST}:{port}",
        f"distribution.listener.interface = {HOST}",
    ]
    (folder / "rabbitmq.conf").write_text("\n".join(settings) + "\n")
    environment = os.environ | {
        "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": HOST,
        "ERL_EPMD_PORT": str(names_port),
        "RABBITMQ_NODENAME": f"private{port}@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "log"),
    }
    with (folder / "output.log").open("w") as log:
        options = {"env": environment, "stdout": log, "stderr": log, "start_new_session": True}
        # Erlang would start its name server as a daemon, which would outlive the node.
        processes = [subprocess.Popen(["epmd"], **options), subprocess.Popen([program], **options)]
    try:
        wait_until(lambda: is_listening(port) or processes[1].poll() is not None, "RabbitMQ", 300)
        if processes[1].poll() is not None:
            raise RuntimeError((folder / "output.log").read_text())
        yield port
    finally:
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
