"""`plugfolio sweep`."""

from pathlib import Path

from plugfolio.cli.options import Jobs, NoCache, Out, Scheduler, StudyFile, deliver, opened


def sweep(
    study: StudyFile,
    out: Out = Path("out"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    no_cache: NoCache = False,
) -> None:
    """Try the grid in a study's [sweep] table, choosing only on the past."""
    from plugfolio.result.files import check_folder
    from plugfolio.study.execute import run_options
    from plugfolio.study.sweep import sweep

    loaded = opened(study)
    check_folder(out)
    deliver(sweep(loaded, None, run_options(jobs, not no_cache, scheduler), None), out)
