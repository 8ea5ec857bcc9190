"""Time and peak memory of `himae summary` as days and people grow, on simulated recordings.

python benchmarks/summary.py
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from scale import made, measure


def main() -> None:
    """Print a Markdown table."""
    print("| `summary` of | Time | Peak memory |\n| --- | --- | --- |")
    with TemporaryDirectory() as name:
        folder = Path(name)
        options = ("--polarity", "up", "--timezone", "Europe/Paris", "--workers", 1)
        made("make_recording", folder / "hour.csv", 3600, 25)
        for people in (5, 50):
            files = [shutil.copy(folder / "hour.csv", folder / f"{person}.csv") for person in range(people)]
            output = folder / f"{people}-people"
            measure(f"{people} people, 1 h each", "summary", *files, "-o", output, *options)

        made("make_recording", folder / "week.csv", 7 * 86400, 25)
        measure("7 days at 25 Hz", "summary", folder / "week.csv", "-o", folder / "week", *options)
        print(f"\nThe week's page takes {(folder / 'week/report.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
