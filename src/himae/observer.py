"""How long jobs tell their caller what is happening. The library never prints."""

import warnings
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    """What was understood of one input, and what became of its windows."""

    name: str
    format: str | None = None
    channel: str | None = None
    rate: float | None = None
    polarity: str | None = None
    polarity_guessed: bool = False
    seconds: float | None = None
    """The time span of a recording; None for pre-cut windows."""
    windows: dict[str, int] = field(default_factory=dict)
    """How many windows got each status."""
    error: str | None = None

    @property
    def reading(self) -> str:
        """The format, channel, rate and polarity, in words."""
        how = " (decided from the waveform; --polarity overrides)" if self.polarity_guessed else ""
        facts = [
            self.format,
            self.channel and f"channel {self.channel}",
            self.rate and f"{self.rate:.4g} Hz",
            self.polarity and f"systole {self.polarity}{how}",
        ]
        return ", ".join(str(fact) for fact in facts if fact)


class Observer:
    """Subclass this to follow a job. As it stands, it warns of inputs that failed and ignores the rest."""

    def progress(self, task: str, done: int, total: int) -> None:
        pass

    def note(self, message: str) -> None:
        pass

    def finished(self, outcome: Outcome) -> None:
        if outcome.error:
            warnings.warn(f"Skipped {outcome.name}: {outcome.error}", stacklevel=2)


QUIET = Observer()
