"""Benchmark results as tables and as JSON."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from rich.table import Table
from rich.text import Text

from taichi_pt.benchmarks.comparison import ComparisonResult
from taichi_pt.benchmarks.targets import Metric
from taichi_pt.device.adapters import list_adapters
from taichi_pt.importers.text import escape_control_characters


def build_comparison_table(rows: Sequence[ComparisonResult]) -> Table:
    table = Table("scene", "renderer", box=None, pad_edge=False, padding=(0, 1, 0, 0))
    headings = "size", "compile\ns", "build\ns", "million\nsamples/s", "x\nMitsuba"
    for heading in (*headings, "time to\nerror, s", "x best\npeer", "x at\nequal rays"):
        table.add_column(heading, justify="right")
    for row in rows:
        millions = row.samples_per_second and row.samples_per_second / 1e6
        values = row.compile_seconds, row.build_seconds, millions, row.samples_ratio
        cells = [
            _format_number(value)
            for value in (*values, row.seconds_to_target, row.time_ratio, row.ray_ratio)
        ]
        size = "{}x{}".format(*row.size)
        scene = Text(escape_control_characters(Path(row.scene).name))
        table.add_row(scene, row.renderer, size, *(["failed"] if row.failure else cells))
    our_rows = [row for row in rows if row.ray_ratio]
    for backend in dict.fromkeys(row.renderer for row in our_rows):
        ratios = [(row.time_ratio, row.ray_ratio) for row in our_rows if row.renderer == backend]
        columns = [list(filter(None, column)) for column in zip(*ratios, strict=True)]
        for name, summary in (("geometric mean", geometric_mean), ("worst", min)):
            cells = [_format_number(summary(column) if column else None) for column in columns]
            table.add_row(name, backend, *[""] * 6, *cells)
    return table


def build_targets_table(metrics: Sequence[Metric]) -> Table:
    table = Table("backend", "metric", "value", "target", "", box=None, pad_edge=False)
    for metric in metrics:
        bound = f"<= {metric.at_most}" if metric.at_most else f">= {metric.at_least}"
        verdict = (
            (bound, "met" if metric.meets_target else "MISSED")
            if metric.at_most or metric.at_least
            else ()
        )
        table.add_row(
            metric.backend,
            Text(escape_control_characters(metric.name)),
            _format_number(metric.value),
            *verdict,
        )
    return table


def build_json_report(
    backends: Sequence[str], results: Sequence[ComparisonResult | Metric]
) -> dict[str, Any]:
    packages = ["taichi-pt", "taichi"] + (["mitsuba"] if find_spec("mitsuba") else [])
    return {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "devices": {backend: list_adapters(backend)[0].name for backend in backends},
        "versions": {package: version(package) for package in packages},
        "results": [
            {key: value for key, value in vars(result).items() if key != "equal_time_image"}
            for result in results
        ],
    }


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"
