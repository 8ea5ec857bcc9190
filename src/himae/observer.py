"""How long jobs tell their caller what is happening. The library never prints."""

import warnings
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    """What was understood of one input, and what became of its windows.

    Attributes
    ----------
    name : str
        The input, as it was given.
    format, channel : str or None
        The device or file format, and the column or signal that was read.
    rate : float or None
        Samples a second.
    polarity : str or None
        Which way systole points: `up`, `down`, or `mixed` where the people in one file differ.
    polarity_guessed : bool
        Whether the waveform decided the polarity, since neither the device nor the user did.
    seconds : float or None
        The time span of a recording; None for pre-cut windows.
    windows : dict
        How many windows got each status.
    error : str or None
        Why the input could not be used.
    polarity_sure : bool
        False where the waveform left the polarity open, for the recording or for one of a file's people.
    polarity_doubted : bool
        Whether the waveform contradicts the polarity that the device or the user gave, which was still used.
    """

    name: str
    format: str | None = None
    channel: str | None = None
    rate: float | None = None
    polarity: str | None = None
    polarity_guessed: bool = False
    seconds: float | None = None
    windows: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    polarity_sure: bool = True
    polarity_doubted: bool = False

    @property
    def reading(self) -> str:
        """The format, channel, rate and polarity, in words."""
        facts = [
            self.format,
            self.channel and f"channel {self.channel}",
            self.rate and f"{self.rate:.4g} Hz",
            self.polarity and self.polarity_in_words,
        ]
        return ", ".join(str(fact) for fact in facts if fact)

    @property
    def polarity_in_words(self) -> str:
        """Which way systole points, and how that is known."""
        direction = "up or down by person" if self.polarity == "mixed" else self.polarity
        if not self.polarity_sure:
            return f"systole perhaps {direction} (the waveform leaves it open; give `polarity=`)"
        if self.polarity_doubted:
            return f"systole {direction} (but the waveform says otherwise)"
        if self.polarity_guessed:
            return f"systole {direction} (decided from the waveform; `polarity=` overrides)"
        return f"systole {direction}"

    @property
    def warning(self) -> str | None:
        """What the user must hear at once: that the input was skipped, or seems to be upside down."""
        if self.error:
            return f"Skipped {self.name}: {self.error}"
        if self.polarity_doubted:
            other = "down" if self.polarity == "up" else "up"
            return (
                f"{self.name} was read with systole {self.polarity}, but its pulse looks upside down, which "
                f'gives false PVC and AF flags. Check the waveform, and try `polarity="{other}"`.'
            )
        return None


class Observer:
    """Follows a job. Subclass it, and pass an instance as `observer`.

    As it stands, it warns of inputs that failed or seem to be upside down, and ignores the rest.

    Examples
    --------
    >>> class Printer(himae.Observer):
    ...     def finished(self, outcome):
    ...         print(outcome.name, outcome.error or outcome.reading)
    >>> table = himae.screen("recordings", observer=Printer())
    """

    def progress(self, task: str, done: int, total: int) -> None:
        """Hear how far a task has come.

        Parameters
        ----------
        task
            Its name, such as "Files".
        done, total
            Steps so far, and in all.
        """

    def note(self, message: str) -> None:
        """Hear of a choice that the job made.

        Parameters
        ----------
        message
            A sentence for the user.
        """

    def finished(self, outcome: Outcome) -> None:
        """Hear that an input was done, or failed.

        Parameters
        ----------
        outcome
            How it was read, and what became of its windows.
        """
        if outcome.warning:
            warnings.warn(outcome.warning, stacklevel=2)


QUIET = Observer()
