"""One channel of PPG, with what is needed to place its samples in time."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from himae.errors import InputError

Polarity = Literal["up", "down"]


class Recording:
    def __init__(
        self,
        samples: ArrayLike,
        rate: float,
        *,
        polarity: Polarity | None = None,
        name: str = "recording",
        channel: str | None = None,
        source: str | None = None,
    ) -> None:
        if not 15 <= rate <= 4000:
            raise InputError(f"a rate of {rate:g} Hz is outside 15 to 4000 Hz")
        self.samples = np.asarray(samples, dtype=np.float64)
        self.rate = float(rate)
        self.polarity, self.name, self.channel, self.source = polarity, name, channel, source

    @property
    def duration(self) -> float:
        return len(self.samples) / self.rate

    def locate(self, start_s: ArrayLike, seconds: float) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        count = round(self.rate * seconds)
        first = np.rint(np.asarray(start_s) * self.rate).astype(np.int64)
        inside = (first >= 0) & (first + count <= len(self.samples) + 1) & (count <= len(self.samples))
        return np.where(inside, np.minimum(first, len(self.samples) - count), 0), np.where(inside, count, 0)
