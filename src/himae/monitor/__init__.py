"""What spans windows: tracked heart rate, AF episodes and beats, from the network's outputs alone.

The steps are freestanding C, in the folder `c`, so that files, `Stream` and the watch share them.
"""

from himae.monitor.episodes import find_episodes, in_episodes
from himae.monitor.tracker import Timeline, Tracker

__all__ = ["Timeline", "Tracker", "find_episodes", "in_episodes"]
