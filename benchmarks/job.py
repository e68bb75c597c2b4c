"""Time one job, in WORK. Prints seconds to its first result, for `small` again, and for `large`.

python -m benchmarks.job python_jobs|k2_jobs FEATURE
"""

import importlib
import sys
import time
from pathlib import Path


def main() -> None:
    if build_job := importlib.import_module(f"benchmarks.{sys.argv[1]}").JOBS.get(sys.argv[2]):
        job = build_job()
        start_time = 0.0
        for size in ("small", "small", "large"):
            job(Path(size))
            print(time.process_time() - start_time)
            start_time = time.process_time()


if __name__ == "__main__":
    main()
