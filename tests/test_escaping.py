"""Escaping of control characters in the names that come from model files."""

import traceback
import warnings
from io import StringIO

import numpy as np
import pytest
from model_files import (
    GltfBuilder,
    build_gltf_with_image,
    encode_data_uri,
)
from rich.console import Console

import taichi_pt as pt
from taichi_pt import cli
from taichi_pt.benchmarks import plots, report
from taichi_pt.benchmarks.comparison import ComparisonResult
from taichi_pt.importers.registry import import_source

pytestmark = pytest.mark.filterwarnings("error::taichi_pt.FileWarning")
UNSAFE_NAME = "\x1b[2J\x9b\u202e[red]$\\x{$"
ESCAPED_NAME = r"\x1b[2J\x9b\u202e[red]$\x{$"


def test_import_messages_escape_control_characters(tmp_path):
    with pytest.raises(ValueError) as error_info:
        import_source(GltfBuilder(extensionsRequired=[UNSAFE_NAME + "\n"]).write_glb(tmp_path))
    text = "".join(traceback.format_exception(error_info.value))
    assert ESCAPED_NAME + r"\n" in text and "\x1b" not in text
    model = build_gltf_with_image(b"")
    model.json["images"] = [{"uri": encode_data_uri(b"junk"), "name": UNSAFE_NAME}]
    with pytest.warns(pt.FileWarning) as records:
        import_source(model.write_glb(tmp_path))
    assert ESCAPED_NAME in str(records[0].message)


@pytest.mark.filterwarnings("always")
def test_cli_messages_escape_control_characters(monkeypatch, capsys):
    def run_app():
        warnings.warn(UNSAFE_NAME, stacklevel=1)
        raise ValueError(f"{UNSAFE_NAME}\nmore")

    monkeypatch.setattr(cli, "app", run_app)
    with warnings.catch_warnings(), pytest.raises(SystemExit):
        cli.main()
    assert capsys.readouterr().err == f"Warning: {ESCAPED_NAME}\nError: {ESCAPED_NAME}\nmore\n"


@pytest.mark.filterwarnings("error::UserWarning")  # such as a missing-glyph warning
def test_benchmark_report_escapes_scene_name(tmp_path):
    curve = {"curve_seconds": (1, 2), "curve_relmse": (2, 1), "target_relmse": 1}
    name = UNSAFE_NAME.replace("\\", "")  # a path separator on Windows
    rows = [
        ComparisonResult(name, "cpu", (16, 16), 4, **curve, equal_time_image=np.ones((16, 16, 3)))
    ]
    console = Console(file=StringIO(), width=200)
    console.print(report.build_comparison_table(rows))
    assert ESCAPED_NAME.replace("$\\", "$") in console.file.getvalue()
    plots.write_report(rows, tmp_path)  # parsed as mathtext, the name would be a syntax error
    assert "[red]" not in (tmp_path / "index.md").read_text()
