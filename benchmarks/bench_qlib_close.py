"""The CSI 300 job with `fill = "close"`, whose rank IC can be set beside published ones."""

import tempfile
from pathlib import Path

from benchmarks.bench_qlib import read_labels, run_ours
from benchmarks.harness import Row, data_folder


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cn").symlink_to(data_folder() / "cn")
        labels = read_labels(folder, "close")
        for model, target in {"boosted-trees": None, "ensemble": 0.06}.items():
            skill = run_ours(folder, model, 0, labels, "close")
            note = f"IC {skill['IC']:.3f}; {skill['annual return']:.1%} a year after costs"
            work = f"{model}, rank IC on closes"
            yield Row(work, skill["rank IC"], "", target=target, higher_is_better=True, note=note)
