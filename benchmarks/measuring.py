"""Measuring a command. This process stays small, since a child inherits its peak memory."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BENCHMARK_DIRECTORY = Path(__file__).parent.resolve()
SEMLAT = f"{shlex.quote(sys.executable)} -m semlat"


class Cost(NamedTuple):
    seconds: float
    """CPU time, which is nearly independent of other load."""
    wall_seconds: float
    megabytes: int
    """The peak of its largest process, with the models that it maps."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes} MB"


def measure_command(
    command: str, directory: Path = BENCHMARK_DIRECTORY, **environment: str
) -> Cost:
    """Run a bash command in which `semlat` is this environment's, and `benchmarks` imports."""
    script = f'set -o pipefail; semlat() {{ {SEMLAT} "$@"; }}; {command}'
    search_path = [str(BENCHMARK_DIRECTORY.parent), os.environ.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            ["bash", "-c", script],
            cwd=directory,
            env=os.environ | environment,
            stdout=output,
            stderr=messages,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        wall = time.perf_counter() - start_time
        output.seek(0)
        messages.seek(0)
        if status:
            raise SystemExit(f"failed: {command}\n{messages.read()[-2000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss >> 10, output.read())
