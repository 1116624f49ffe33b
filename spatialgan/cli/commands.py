"""The commands: arguments in, one call, results out."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import spatialgan
from spatialgan.errors import ModelError, OutputError

commands = typer.Typer(
    help="Find out whether a spatial GAN uses its covariates, why not, and how to fix it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

DATASET_HELP = "A dataset file, or 'demo' for the built-in town."
Dataset = Annotated[str, Argument(metavar="DATASET", help=DATASET_HELP)]
Data = Annotated[str, Option("--data", metavar="DATASET", help=DATASET_HELP)]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Card = Annotated[Path | None, Option(help="The card for external models, if none lies beside them.")]
Factory = Annotated[
    str | None, Option(metavar="MODULE:FUNCTION", help="Your function that builds the network for plain weights.")
]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write an offline report.")]
ObservedMaps = Annotated[bool, Option("--observed-maps", help="Put maps of the observed data in the report.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace output files that exist.")]
WorkerCount = Annotated[int | None, Option("--workers", min=1, help="Local processes; by default one a core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster.")]


def _this_command() -> str:
    return shlex.join(["spatialgan", *sys.argv[1:]])


@commands.callback()
def _name_the_workspace() -> None:
    from spatialgan.storage import workspace_folder

    os.environ["SPATIALGAN_WORKSPACE"] = str(workspace_folder())


@commands.command()
def app(
    port: Annotated[int | None, Option(min=1, max=65535, help="By default 8501, or the next free one.")] = None,
    workspace: Annotated[Path | None, Option(help="The folder for uploads, runs and cached results.")] = None,
    factory: Factory = None,
    serve: Annotated[
        str | None, Option(metavar="HOST", help="Serve a team under this host name, with a token, each visitor apart.")
    ] = None,
    address: Annotated[str | None, Option(help="With --serve, the address to listen on; by default all.")] = None,
    quota: Annotated[
        float | None,
        Option(min=0.001, max=1e6, metavar="GB", help="With --serve, each visitor's disk space; by default 5."),
    ] = None,
) -> None:
    """Open the dashboard."""
    from spatialgan.dashboard.launch import launch

    for name, value in {
        "SPATIALGAN_WORKSPACE": workspace and workspace.absolute(),
        "SPATIALGAN_FACTORY": factory,
    }.items():
        if value:
            os.environ[name] = str(value)
    launch(port, serve, address, quota)


@commands.command()
def check(dataset: Dataset, as_json: Json = False, seed: Seed = 0) -> None:
    """Say whether each covariate carries signal."""
    from spatialgan.cli import terminal
    from spatialgan.plots.tables import readiness_rows

    with terminal.progress_bar() as progress:
        readiness = spatialgan.check(dataset, seed, progress=progress)
    if as_json:
        print(json.dumps(readiness.as_json()))
        return
    terminal.say(f"{readiness.finding}\n{readiness.target_summary}\n")
    terminal.show_table(readiness_rows(readiness))
    remarks = [f"{each.name}: {remark}" for each in readiness.covariates for remark in (each.summary, *each.warnings)]
    terminal.say("\n".join(["", *remarks, *readiness.warnings]))


@commands.command()
def train(
    dataset: Dataset,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder; the model is RUN/model.safetensors.")],
    arrangement: Annotated[
        Literal["generator-only", "concat", "projection"] | None, Option(help="By default projection.")
    ] = None,
    projection: Annotated[Literal["per-cell", "pooled"] | None, Option(help="By default per-cell.")] = None,
    mismatch_weight: Annotated[float | None, Option(help="By default 0.25; always 0 for generator-only.")] = None,
    paired_weight: Annotated[float | None, Option(help="By default 100, or 0 for generator-only.")] = None,
    paired_loss: Annotated[Literal["likelihood", "l1"] | None, Option(help="By default likelihood.")] = None,
    holdout: Annotated[float | None, Option(help="The share of cells kept for the diagnosis; by default 0.12.")] = None,
    places: Annotated[
        bool | None, Option(help="Let a stack's model learn each cell of its grid, as it does by default.")
    ] = None,
    seed: Annotated[int | None, Option(help="By default 0.")] = None,
    steps: Annotated[int | None, Option(help="By default 1000.")] = None,
    seconds: Annotated[float | None, Option(help="Train for this long instead of a number of steps.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in RUN.")] = False,
) -> None:
    """Train a generator."""
    from spatialgan.cli import terminal

    data = spatialgan.load_dataset(dataset)
    with terminal.progress_bar() as progress, terminal.stop_on_interrupt() as should_stop:
        run = spatialgan.train(
            data,
            out,
            resume=resume,
            progress=progress,
            should_stop=should_stop,
            arrangement=arrangement,
            projection=projection,
            mismatch_weight=mismatch_weight,
            paired_weight=paired_weight,
            paired_loss=paired_loss,
            holdout=holdout,
            places=places,
            seed=seed,
            steps=steps,
            seconds=seconds,
        )
    status = run.status()
    for remark in (*data.notes, *(() if data.study.sampled else data.census.remarks)):
        terminal.note(remark)
    if status.state == "diverged":
        terminal.note(status.message)
        raise typer.Exit(1)
    hint = " Go on with --resume." if status.state == "stopped" else ""
    terminal.say(
        f"{status.state.capitalize()} at step {status.step:,} after {status.seconds:.1f} s: {run.model_path}.{hint}"
    )


@commands.command()
def diagnose(
    models: Annotated[list[Path], Argument(metavar="MODEL_OR_FOLDER...")],
    data: Data,
    ensemble: Annotated[bool, Option("--ensemble", help="The files hold saved samples, not models.")] = False,
    card: Card = None,
    factory: Factory = None,
    seed: Seed = 0,
    seconds: Annotated[
        float | None, Option(min=1, help="The time budget for running one model; by default 120.")
    ] = None,
    as_json: Json = False,
    report: Report = None,
    observed_maps: ObservedMaps = False,
    csv: Annotated[Path | None, Option(help="Also write one row per model.")] = None,
    save_fix: Annotated[Path | None, Option(help="Save one model's corrected card (.toml) or, if ours, model.")] = None,
    save_card: Annotated[bool, Option("--save-card", help="Save each guessed card beside its model.")] = False,
    overwrite: Overwrite = False,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Give one verdict per model, worst first."""
    from spatialgan.cli import terminal, verdicts
    from spatialgan.storage import require_new, write_whole
    from spatialgan.workflows.exports import diagnoses_csv, diagnoses_json
    from spatialgan.workflows.history import histories

    dataset = spatialgan.load_dataset(data)
    inputs = [*dataset.files, card, *(model for model in models if not model.is_dir())]
    report, csv, save_fix = (path and require_new(path, overwrite, inputs) for path in (report, csv, save_fix))
    with terminal.progress_bar() as progress:
        ranking = spatialgan.triage(
            models,
            dataset,
            card=card,
            factory=factory,
            seed=seed,
            thresholds=spatialgan.Thresholds(seconds=seconds) if seconds else spatialgan.Thresholds(),
            workers=spatialgan.Workers(workers, scheduler),
            progress=progress,
            ensemble=ensemble,
            cache=True,
        )
    for skipped in ranking.passed_over:
        terminal.note(f"Passed over {skipped.model}: {skipped.reason}")
    if not ranking.diagnoses:
        raise ModelError(f"None of these files {'holds samples' if ensemble else 'is a generator'}.")
    if as_json:
        print(diagnoses_json(ranking.diagnoses))
    else:
        for each in ranking.diagnoses:
            verdicts.show_diagnosis(each, in_full=len(ranking.diagnoses) == 1)
        if len(ranking.diagnoses) > 1:
            terminal.say(ranking.finding)
        for history in histories(ranking.diagnoses):
            terminal.say(f"{history.run}: {history.finding}")
    verdicts.show_cards(ranking.diagnoses, with_evidence=as_json or len(ranking.diagnoses) > 1, offer=not save_card)
    for each in (each for each in ranking.diagnoses if save_card and (each.guess or each.draft_card)):
        terminal.note(f"Saved {spatialgan.save_card(each, overwrite=overwrite)}.")
    if csv:
        write_whole(csv, diagnoses_csv(ranking.diagnoses))
    if report:
        spatialgan.write_report(
            ranking,
            dataset,
            report,
            overwrite=overwrite,
            observed_maps=observed_maps,
            factory=factory,
            command=_this_command(),
        )
    if save_fix and len(ranking.diagnoses) > 1:
        raise OutputError("--save-fix takes one model at a time.")
    if save_fix:
        terminal.note(f"Saved {spatialgan.save_corrected(ranking.diagnoses[0], save_fix, overwrite)}.")
    raise typer.Exit(0 if all(each.ok for each in ranking.diagnoses) else 1)


@commands.command()
def compare(
    dataset: Dataset,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the runs; ones already there are picked up.")],
    seeds: Annotated[int, Option(min=1, max=100, help="Runs per arrangement.")] = 3,
    steps: Annotated[int, Option(min=1, help="Steps per run.")] = 1000,
    paired_weight: Annotated[
        float, Option(min=0, help="A paired loss would do the arrangements' work for them.")
    ] = 0.0,
    as_json: Json = False,
    report: Report = None,
    observed_maps: ObservedMaps = False,
    overwrite: Overwrite = False,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Train and diagnose the arrangements for equal numbers of steps."""
    from spatialgan.cli import terminal
    from spatialgan.plots.tables import group_rows
    from spatialgan.storage import require_new

    data = spatialgan.load_dataset(dataset)
    report = report and require_new(report, overwrite, data.files)
    with terminal.progress_bar() as progress:
        comparison = spatialgan.compare(
            data,
            out,
            seeds=seeds,
            steps=steps,
            paired_weight=paired_weight,
            workers=spatialgan.Workers(workers, scheduler),
            progress=progress,
            cache=True,
        )
    if as_json:
        print(json.dumps(comparison.as_json()))
    else:
        terminal.say(f"{comparison.finding}\n")
        terminal.show_table(group_rows(comparison.groups))
        terminal.say(f"\n{comparison.filtering.finding}" if comparison.filtering else "")
    if report:
        spatialgan.write_report(
            comparison, data, report, overwrite=overwrite, observed_maps=observed_maps, command=_this_command()
        )
    raise typer.Exit(0 if all(entry.diagnosis.ok for entries in comparison.groups.values() for entry in entries) else 1)


@commands.command()
def generate(
    model: Annotated[Path, Argument(metavar="MODEL")],
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .tif with one band per sample, or a .nc with one variable.")],
    samples: int = 1,
    seed: Seed = 0,
    points: Annotated[Path | None, Option(help="Also write the counts as points, to a .csv or .gpkg file.")] = None,
    quantile: Annotated[
        list[float] | None, Option(help="Write the samples' mean and this quantile instead; repeatable.")
    ] = None,
    mean: Annotated[bool, Option("--mean", help="Write the samples' mean instead.")] = False,
    total: Annotated[float | None, Option(help="Scale each sample to this total.")] = None,
    zones: Annotated[Path | None, Option(metavar="FILE", help="Polygons of districts.")] = None,
    zone_totals: Annotated[
        str | None, Option(metavar="COLUMN", help="Make each sample meet this column of the zones exactly.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also audit the written file, and test it for disclosure.")
    ] = None,
    card: Card = None,
    factory: Factory = None,
    overwrite: Overwrite = False,
    window: Annotated[
        int | None, Option(min=1, help="The side of one job, in cells. It never changes the raster.")
    ] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Write samples over a data set's grid."""
    from spatialgan.cli import terminal
    from spatialgan.storage import require_new

    dataset = spatialgan.load_dataset(data)
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"The name for --report must end in .html, unlike {report.name}.")
        require_new(report, overwrite, [*dataset.files, card, zones])
    with terminal.progress_bar() as progress:
        made = spatialgan.generate(
            model,
            dataset,
            out,
            samples=samples,
            seed=seed,
            points=points,
            quantiles=quantile or ([] if mean else None),
            total=total,
            zones=zones,
            zone_totals=zone_totals,
            audit=bool(report),
            card=card,
            factory=factory,
            overwrite=overwrite,
            window=window,
            workers=spatialgan.Workers(workers, scheduler),
            progress=progress,
        )
    for remark in made.notes:
        terminal.note(remark)
    terminal.say(f"Wrote {len(made.bands):,} layer(s) to {made.path}. {made.summary}")
    if report and made.audit:
        spatialgan.write_report(made.audit, dataset, report, overwrite=overwrite, command=_this_command())
        terminal.say(f"{made.audit.finding} See {report}.")
        raise typer.Exit(1 if made.audit.faults else 0)


@commands.command()
def rebuild_demo(names: Annotated[list[str] | None, typer.Argument(help="Such as examples/flat.")] = None) -> None:
    """Train the built-in examples again, in place."""
    from spatialgan.cli import terminal
    from spatialgan.workflows import demo

    with terminal.progress_bar() as progress:
        demo.rebuild_demo(names or (), progress=progress)
    terminal.say(f"Rebuilt the models in {demo.FOLDER}.")
