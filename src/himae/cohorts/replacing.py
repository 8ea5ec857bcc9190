"""When `prepare` may write into a folder that holds a store, and which of its windows must not be lost."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from himae.cohorts.manifest import Entry, manifest_file
from himae.cohorts.shards import Shard
from himae.cohorts.store import INDEX
from himae.errors import UsageError
from himae.signal.conditioning import Conditioning

SAMPLED_BYTES = 4096


def describe_job(data: Any, entries: list[Entry], hop: float | None) -> dict[str, Any]:
    """Note what is cut, so that the same data is known again when it has been edited, or has been moved."""
    place = None
    if isinstance(data, str | PathLike):
        place = hashlib.sha256(bytes(manifest_file(Path(data)).resolve())).hexdigest()[:16]
    return {"data": place, "content": _content_of(entries), "hop": hop}


def recordings_to_keep(
    folder: Path, job: dict[str, Any], conditioning: Conditioning, entries: list[Entry]
) -> set[str] | None:
    """Name the recordings that an earlier run of this job stored. Return None for another job's store."""
    if not (folder / INDEX).exists():
        return set()
    try:
        index = json.loads((folder / INDEX).read_bytes())
        earlier = {"data": None, "content": None, "hop": job["hop"]} | index.get("job", {})
        same_windows = Conditioning(**index["conditioning"]) == conditioning and earlier["hop"] == job["hop"]
        shards = [Shard.read(folder, name) for name in index["shards"]]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    stored = {name for shard in shards if shard for name in shard.recordings}
    listed = {entry.input.name for entry in entries if entry.input.path}
    if earlier["content"] == job["content"]:
        same_data = True
    elif earlier["data"] is None:  # from a table in memory or from version 0.2: only its recordings tell
        same_data = bool(stored) and stored <= listed
    else:
        same_data = earlier["data"] == job["data"] and bool(stored & listed)
    return stored if same_windows and same_data else None


def missing_recordings(names: set[str], entries: list[Entry]) -> set[str]:
    """Find the recordings that are no longer on disk, whether or not the entries still list them."""
    paths = {name: entries[0].folder / name for name in names}
    paths |= {entry.input.name: entry.input.path for entry in entries if entry.input.path}
    in_memory = {entry.input.name for entry in entries if entry.input.path is None}
    # A WFDB record may go by its header's name without the suffix.
    return {
        name
        for name in names - in_memory
        if not (paths[name].exists() or Path(f"{paths[name]}.hea").exists())
    }


def refuse_loss(folder: Path, lost: set[str]) -> None:
    """Refuse to drop the windows of recordings that cannot be cut again."""
    if lost:
        more = f" and {len(lost) - 1:,} more recordings" if len(lost) > 1 else ""
        raise UsageError(
            f"The store {folder} holds windows of {min(lost)}{more}, which can no longer be read, and they "
            "would be lost. Restore the files, or drop their windows with `overwrite=True`."
        )


def _content_of(entries: list[Entry]) -> str:
    """Digest the names, people and labels, with a sample of each signal, and no folder or date."""
    digest = hashlib.sha256()
    for entry in entries:
        given = entry.input
        rows = None if entry.intervals is None else entry.intervals.to_dicts()
        digest.update(repr((given.name, given.person_id, given.options, rows)).encode())
        for path in given.files:
            digest.update(_middle_of(path))
        if given.precut is not None and len(given.precut.rows):
            digest.update(given.precut.rows.write_csv().encode())
            digest.update(given.precut.take(np.array([len(given.precut.rows) // 2])).tobytes())
    return digest.hexdigest()[:16]


def _middle_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(path.stat().st_size // 2)
            return file.read(SAMPLED_BYTES)
    except OSError:  # cutting will name it, with the cause
        return b""
