"""The `taichi-pt bench` command."""

import shutil
from collections.abc import Iterable
from itertools import chain
from math import isqrt
from pathlib import Path
from typing import Annotated, Any

import typer

import taichi_pt as pt
from taichi_pt.cli.options import (
    SCENE_NAMES,
    Bunny,
    parse_size,
    stderr_console,
    stdout_console,
    validate_source,
)
from taichi_pt.importers.text import escape_control_characters
from taichi_pt.util.files import validate_output_path, write_json
from taichi_pt.util.validation import validate_choice


def run_benchmarks(
    scenes: Annotated[
        list[str] | None,
        typer.Argument(help=f"Files, or any of {SCENE_NAMES}. Default: all of those."),
    ] = None,
    backend: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: all.")] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Default: 1024x1024 on a GPU, else 128x128.")
    ] = None,
    samples: Annotated[int, typer.Option(min=4, help="A square number.")] = 256,
    seeds: Annotated[int, typer.Option(min=2)] = 4,
    targets: Annotated[
        bool,
        typer.Option(
            "--targets", help="Measure the other metrics, and compare them with their targets."
        ),
    ] = False,
    topic: Annotated[
        list[str] | None,
        typer.Option(help="Measure only this topic of --targets, such as noise, live or views."),
    ] = None,
    json_path: Annotated[Path, typer.Option("--json", help="The output file.")] = Path(
        "bench.json"
    ),
    report_directory: Annotated[
        Path | None, typer.Option("--report", help="A directory for plots and crops.")
    ] = None,
    cycles: Annotated[
        Path | None, typer.Option(help="A Python interpreter with bpy, to compare with Cycles.")
    ] = None,
    bunny: Bunny = None,
) -> None:
    """Measure the time to equal error on every backend, and on Mitsuba if it is installed."""
    from taichi_pt.benchmarks import comparison, plots, report
    from taichi_pt.benchmarks import targets as target_metrics
    from taichi_pt.benchmarks.cases import BenchmarkCase

    validate_output_path(json_path)
    if isqrt(samples) ** 2 != samples:
        raise ValueError(f"--samples must be a square number, for Mitsuba's sampler; got {samples}")
    backends = [
        validate_choice("--backend", name, pt.backends()) for name in backend or pt.backends()
    ]
    all_topics, targets = target_metrics.TOPICS, targets or bool(topic)
    topics = [validate_choice("--topic", name, all_topics) for name in topic or all_topics]
    if targets and (report_directory or cycles):
        raise ValueError("--report and --cycles cannot be combined with --targets or --topic")
    image_size = None if size is None else parse_size(size)
    names = [validate_source(name) for name in scenes or pt.scenes.BY_NAME]
    if cycles and not shutil.which(cycles):
        raise FileNotFoundError(
            f"--cycles must be a Python interpreter with bpy; {cycles} is not an executable"
        )
    if report_directory:
        plots.import_figure_class()
        report_directory.mkdir(parents=True, exist_ok=True)
    cases = [BenchmarkCase(name, samples=samples, seed_count=seeds, bunny=bunny) for name in names]
    results: list[Any] = []
    measurements: Iterable[Any]
    if targets:
        per_backend = (
            target_metrics.measure_topics(cases, name, image_size, topics) for name in backends
        )
        measurements = chain.from_iterable(per_backend)
    else:
        measurements = comparison.compare_renderers(cases, backends, image_size, cycles)
    with stderr_console.status("Measuring") as status:
        for result in measurements:
            results.append(result)
            status.update(f"Measuring: {len(results)} done")
            write_json(json_path, report.build_json_report(backends, results))
    stdout_console.print(
        report.build_targets_table(results) if targets else report.build_comparison_table(results)
    )
    stderr_console.print(f"Wrote {json_path}")
    failures = [] if targets else [result for result in results if result.failure]
    for result in failures:
        stderr_console.print(
            escape_control_characters(
                f"{result.scene} on {result.renderer} failed: {result.failure}"
            )
        )
    if report_directory:
        plots.write_report(results, report_directory)
        stderr_console.print(f"Wrote {report_directory / 'index.md'}")
    if any(result.renderer in backends for result in failures):
        raise typer.Exit(1)
