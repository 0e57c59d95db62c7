"""`plugfolio run`."""

from pathlib import Path

from plugfolio.cli.options import Jobs, NoCache, Out, Scheduler, StudyFile, deliver, opened


def run(
    study: StudyFile,
    out: Out = Path("out"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    no_cache: NoCache = False,
) -> None:
    """Compare a study's models with buy-and-hold."""
    from plugfolio.result.files import check_folder
    from plugfolio.study.comparison import compare_models
    from plugfolio.study.execute import run_options

    loaded = opened(study)
    check_folder(out)
    deliver(compare_models(loaded, run_options(jobs, not no_cache, scheduler), None), out)
