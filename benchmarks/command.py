"""`himae screen` as a whole process, beside a pandas, SciPy and PyTorch script and beside `import torch`.

Run it on an idle machine: with one core busy, PyTorch's threads wait on each other and take 20 times as long.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from reading import fastest, scipy_windows, write


def plain_script(path: Path) -> None:
    import pandas as pd
    import torch

    import himae

    network, windows = himae.load("screen").module(), torch.from_numpy(scipy_windows(path, "empatica"))
    with torch.inference_mode():
        outputs = torch.cat([network(batch[:, None]) for batch in windows.split(32)])
    pd.DataFrame(outputs.numpy()).to_csv(path.with_name("plain.csv"))


def seconds(*arguments: object, repeat: int = 3) -> float:
    return fastest(
        lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), repeat
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(plain_script(Path(sys.argv[1])))
    with TemporaryDirectory() as scratch:
        write(day := Path(scratch, "day.csv"), "empatica", 1)
        (short := Path(scratch, "short.csv")).write_text(
            "".join(day.read_text().splitlines(True)[: 2 + 300 * 64])
        )
        for title, file, peer, repeat in (
            ("24 h", day, [__file__, day], 2),
            ("5 min", short, ["-c", "import torch"], 7),
        ):
            ours, theirs = (
                seconds("-m", "himae", "screen", file, "-o", f"{scratch}/out.csv", repeat=repeat),
                seconds(*peer, repeat=repeat),
            )
            print(f"{title}: himae {ours:.2f} s, peer {theirs:.2f} s, {theirs / ours:.1f}x")
