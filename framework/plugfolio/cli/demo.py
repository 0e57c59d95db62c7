"""`plugfolio demo`."""

from pathlib import Path

import typer

import plugfolio
from plugfolio.cli.options import Jobs, NoCache, Out, deliver, opened
from plugfolio.cli.samples import SURVIVORS, copy_sample_prices, render


def demo(out: Out = Path("demo"), jobs: Jobs = None, no_cache: NoCache = False) -> None:
    """Compare the built-in models on 20 real US stocks, offline."""
    from plugfolio.host.registry import Registry
    from plugfolio.result.files import check_folder
    from plugfolio.study.comparison import compare_models
    from plugfolio.study.execute import run_options

    check_folder(out)
    lstm = Registry().find("forecaster", "lstm")
    text = render("demo.toml", lstm=not lstm.missing)
    inputs = {
        "prices.csv.gz": copy_sample_prices,
        "demo.toml": lambda path: path.write_text(text, encoding="utf-8"),
    }
    plugfolio.write_folder(out, inputs)
    study = opened(out / "demo.toml")
    result = compare_models(study, run_options(jobs, not no_cache), None)
    result.record.notes.insert(0, SURVIVORS)
    if lstm.missing:
        result.record.notes.append(f"The LSTM is left out: {lstm.remedy}")
    deliver(result, out)
    typer.echo(f"To change the study, copy {out / 'demo.toml'} and use `plugfolio run`.")
