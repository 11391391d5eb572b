"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "s3cret-word"


def find_programs():
    found = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
    )
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, programs):
        self._programs = programs
        self._folder = Path(tempfile.mkdtemp(prefix="crawler-pg-"))
        self._user = (
            "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        )  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = self.url_at(self.port)
        self._run(
            "initdb",
            "-N",
            "-U",
            "crawler",
            "-E",
            "UTF8",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
        )
        self.start()

    def url_at(self, port, database="postgres"):
        return f"postgresql://crawler:{PASSWORD}@127.0.0.1:{port}/{database}"

    def start(self):
        self._run(
            "pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k {self._folder}"
        )

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *words):
        command = [self._programs / program, "-D", "data", *words]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )
