"""The `taichi-pt` command, a thin wrapper around the library."""

import sys
import warnings
from importlib.metadata import version

import typer
from rich.table import Table

import taichi_pt as pt
from taichi_pt.cli import bench, render, view
from taichi_pt.cli.options import stderr_console, stdout_console
from taichi_pt.device import adapters
from taichi_pt.importers.text import escape_control_characters

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("render")(render.render_scene)
app.command("view")(view.view_scene)
app.command("bench")(bench.run_benchmarks)


@app.callback()
def _describe_application() -> None:
    """Path-trace meshes on CUDA, Vulkan, Metal or the CPU."""


@app.command("info")
def print_device_info() -> None:
    """List the backends and devices of this machine."""
    stdout_console.print(f"taichi_pt {version('taichi-pt')}, Taichi {version('taichi')}")
    table = Table("backend", "device", "name", box=None, pad_edge=False)
    for backend in adapters.BACKENDS:
        for adapter in adapters.list_adapters(backend):
            suffix = " (software: used only if requested)" if adapter.software else ""
            table.add_row(backend, str(adapter.index), adapter.name + suffix)
        if not adapters.list_adapters(backend):
            table.add_row(backend, "", "not found")
    stdout_console.print(table)
    stdout_console.print(f"Rendering uses: {pt.init()}")


def _print_diagnostic(message: str) -> None:
    stderr_console.print(*map(escape_control_characters, message.split("\n")), sep="\n")


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: _print_diagnostic(f"Warning: {message}")
    try:
        app()
    except (ValueError, OSError, ImportError, pt.DeviceError) as error:
        _print_diagnostic(f"Error: {error}")
        sys.exit(1)
