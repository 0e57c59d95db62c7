"""The CSI 300 job with `fill = "close"`, whose rank IC can be set beside published ones.

`python -m benchmarks qlib_close` scores `boosted-trees`. `python -m benchmarks.bench_qlib_close`
adds the `ensemble`, which takes minutes.
"""

import tempfile
from pathlib import Path

from benchmarks.__main__ import cells
from benchmarks.bench_qlib import read_labels, run_ours
from benchmarks.harness import Row, data_folder


def measure(models=("boosted-trees",)):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cn").symlink_to(data_folder() / "cn")
        labels = read_labels(folder, "close")
        for model in models:
            skill = run_ours(folder, model, 0, labels, "close")
            note = f"IC {skill['IC']:.3f}; {skill['annual return']:.1%} a year after costs"
            work = f"{model}, rank IC on closes"
            yield Row(work, skill["rank IC"], "", target=0.06, higher_is_better=True, note=note)


if __name__ == "__main__":
    for row in measure(("boosted-trees", "ensemble")):
        print("| " + " | ".join(cells(row)) + " |", flush=True)
