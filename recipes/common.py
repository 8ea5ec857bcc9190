"""Where recipes find the data and keep their work, and how they log."""

import os
import time
from pathlib import Path

from himae import Observer

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("HIMAE_DATA", ROOT.parent / "shared" / "data"))
BUILD = ROOT / "build"
WEIGHTS = ROOT / "src" / "himae" / "models" / "weights"
TREADMILL = DATA / "cohorts" / "wrist-heart-rate" / "manifest.csv"  # for evaluation only


class Log(Observer):
    """Prints progress once a minute, for a log file."""

    last = 0.0

    def progress(self, task: str, done: int, total: int) -> None:
        """Print how far a task is, unless that was done within the minute."""
        if time.monotonic() - self.last > 60:
            self.last = time.monotonic()
            self.note(f"{task}: {done:,} of {total:,}")

    def note(self, message: str) -> None:
        """Print a message with the time."""
        print(time.strftime("%H:%M:%S"), message, flush=True)
