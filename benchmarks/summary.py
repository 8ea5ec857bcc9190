"""Time and peak memory of `himae summary` in one process as days and people grow, on simulated recordings.

python benchmarks/summary.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from scale import RATE, apart, measure

COHORTS = {  # people, and each one's seconds
    "5 people, 1 h each": (5, 3600),
    "50 people, 1 h each": (50, 3600),
    "200 people, 1 min each": (200, 60),
    f"7 days at {RATE} Hz": (1, 7 * 86_400),
}
OPTIONS = ("--polarity", "up", "--timezone", "Europe/Paris", "--workers", 1)


def main() -> None:
    """Print a Markdown table."""
    print("| `summary` of | Time | Peak memory |\n| --- | --- | --- |", flush=True)
    largest = 0
    for title, (people, seconds) in COHORTS.items():
        with TemporaryDirectory() as name:
            cohort, output = Path(name, "cohort"), Path(name, "summary")
            apart("make_cohort", cohort, people, seconds)
            measure(title, "summary", cohort / "manifest.csv", "-o", output, *OPTIONS)
            largest = max(largest, *(page.stat().st_size for page in output.rglob("*.html")))
    print(f"\nThe largest page takes {largest / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
