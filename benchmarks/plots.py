"""The renderer comparison as a report: error curves, crops at equal time, and speed-ups."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from taichi_pt.benchmarks.comparison import ComparisonResult
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.importers.text import escape_control_characters
from taichi_pt.util.files import write_bytes
from taichi_pt.util.optional_imports import import_optional

_REPORT_TEMPLATE = """# Time to equal error

![Speed-up over the fastest peer](backends.png)

The dashed line is the target: Mitsuba's error at the full sample count.

![Error against time](errors.png)

The center of each image, rendered for as long as Mitsuba took.

![Crops at equal time](crops.png)
"""


def import_figure_class() -> Any:
    return import_optional("matplotlib.figure", "A report", "bench").Figure


def save_figure(figure: Any, path: Path, dpi: int) -> None:
    encoded = BytesIO()
    figure.savefig(encoded, format=path.suffix[1:] or None, dpi=dpi)
    write_bytes(path, encoded.getvalue())


def write_report(results: Sequence[ComparisonResult], output_directory: Path) -> None:
    groups: dict[str, list[ComparisonResult]] = {}
    for result in results:
        if not result.failure:
            title = "{} {}x{}".format(
                escape_control_characters(Path(result.scene).name), *result.size
            )
            groups.setdefault(title, []).append(result)
    names = dict.fromkeys(result.renderer for group in groups.values() for result in group)
    colors = {name: f"C{index}" for index, name in enumerate(names)}
    if groups:
        for draw_plot, name in (
            (_plot_error_curves, "errors"),
            (_plot_crops, "crops"),
            (_plot_speedups, "backends"),
        ):
            figure = import_figure_class()(layout="constrained")
            draw_plot(figure, groups, colors)
            save_figure(figure, output_directory / f"{name}.png", dpi=100)
        write_bytes(output_directory / "index.md", _REPORT_TEMPLATE.encode())


def _plot_error_curves(
    figure: Any, groups: dict[str, list[ComparisonResult]], colors: dict[str, str]
) -> None:
    from matplotlib.ticker import LogLocator

    column_count = min(len(groups), 3)
    row_count = -(-len(groups) // column_count)
    figure.set_size_inches(4 * column_count, 3 * row_count)
    for index, (title, results) in enumerate(groups.items()):
        axes = figure.add_subplot(
            row_count, column_count, index + 1, xlabel="seconds", ylabel="relMSE"
        )
        for result in results:
            axes.loglog(
                result.curve_seconds,
                result.curve_relmse,
                "o-",
                color=colors[result.renderer],
                label=result.renderer,
            )
        axes.axhline(results[0].target_relmse, color="grey", linestyle="--")
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_title(title, parse_math=False)
        axes.legend(fontsize="small")


def _plot_crops(
    figure: Any, groups: dict[str, list[ComparisonResult]], colors: dict[str, str]
) -> None:
    column_count = max(map(len, groups.values()))
    figure.set_size_inches(2.2 * column_count, 2.4 * len(groups))
    for row_index, (title, results) in enumerate(groups.items()):
        for column, result in enumerate(results):
            assert result.equal_time_image is not None
            height, width = result.equal_time_image.shape[:2]
            half_size = min(max(min(result.size) // 4, 8), 64)
            top, left = max(height // 2 - half_size, 0), max(width // 2 - half_size, 0)
            crop = result.equal_time_image[top : top + 2 * half_size, left : left + 2 * half_size]
            axes = figure.add_subplot(
                len(groups), column_count, row_index * column_count + column + 1
            )
            axes.imshow(np.clip(TONEMAPS["neutral"](crop), 0, 1), interpolation="nearest")
            axes.set_title(f"{title}\n{result.renderer}", fontsize="small", parse_math=False)
            axes.set_axis_off()


def _plot_speedups(
    figure: Any, groups: dict[str, list[ComparisonResult]], colors: dict[str, str]
) -> None:
    figure.set_size_inches(8, 1.5 + 0.25 * sum(map(len, groups.values())))
    axes = figure.add_subplot(xscale="log", xlabel="speed-up over the fastest peer")
    for group_index, results in enumerate(groups.values()):
        for rank, result in enumerate(results):
            thickness, ratio = 0.8 / len(results), result.time_ratio or 1
            y = group_index - 0.4 + (rank + 0.5) * thickness
            bars = axes.barh(
                y,
                ratio - 1,
                thickness,
                left=1,
                color=colors[result.renderer],
                label=result.renderer,
            )
            axes.bar_label(
                bars, [f" {ratio:.2f}" if result.time_ratio else " no peer"], fontsize="small"
            )
    axes.set_yticks(range(len(groups)), list(groups), parse_math=False)
    axes.axvline(1, color="grey")
    axes.margins(x=0.1)
    axes.invert_yaxis()
    handles, labels = axes.get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=len(legend))
