"""What the user said about a file, and how it combines with what the file says."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from himae.errors import InputError
from himae.signal.recording import Clock, Polarity, Recording

RATE_TOLERANCE = 0.05  # sensors miss their nominal rate by a few percent


def agrees(given: float | None, found: float) -> bool:
    return given is not None and abs(given - found) <= RATE_TOLERANCE * found


@dataclass(frozen=True)
class Options:
    name: str
    rate: float | None = None
    channel: str | None = None
    polarity: Polarity | None = None

    def recording(
        self,
        samples: ArrayLike,
        rate: float | None,
        *,
        channel: str,
        source: str,
        polarity: Polarity | None = None,
        clock: Clock | None = None,
    ) -> Recording:
        """The recording of a file that states `rate` and `polarity`, or None where it does not."""
        if rate is not None and self.rate is not None and not agrees(self.rate, rate):
            raise InputError(
                f"the rate was given as {self.rate:g} Hz, but the file says {rate:.4g} Hz: "
                "leave out --rate, or correct the file"
            )
        rate = self.rate if rate is None else rate
        if rate is None:
            raise InputError(
                "has no time column and states no sampling rate: give the rate in Hz with --rate"
            )
        return Recording(
            samples,
            rate,
            polarity=self.polarity or polarity,
            name=self.name,
            channel=channel,
            source=source,
            clock=clock,
        )
