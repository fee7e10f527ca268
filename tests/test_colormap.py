"""Scalars as colours."""

import sys

import matplotlib
import numpy as np
import pytest
from helpers import make_quad, render_front_view

import taichi_pt as pt
from taichi_pt.image.color import linear_to_srgb

RAMP = [0, 1]  # black to white


@pytest.mark.parametrize("name", ["viridis", "coolwarm", "tab10"])
def test_colormap_matches_matplotlib(name):
    values = np.random.default_rng(0).uniform(-4, 8, 200)
    actual = linear_to_srgb(pt.colormap(values, name, limits=(-3, 7)))
    assert np.allclose(actual, matplotlib.colormaps[name]((values + 3) / 10)[:, :3], atol=0.012)


def test_colormap_nonfinite_masked_and_constant_values_give_expected_colors():
    def map_to_srgb(values, **options):
        return linear_to_srgb(pt.colormap(values, RAMP, missing=(1, 0, 0), **options)).round(3)

    grey = map_to_srgb([2, 3, 6, np.inf, -np.inf, np.nan])
    assert grey[:, 1].tolist() == [0, 0.25, 1, 1, 0, 0] and grey[5].tolist() == [1, 0, 0]
    assert (map_to_srgb([7, 7]) == 0.5).all() and (map_to_srgb([np.nan]) == (1, 0, 0)).all()
    assert map_to_srgb(np.ma.masked_equal([0, 1, 99], 99)).tolist() == [[0] * 3, [1] * 3, [1, 0, 0]]
    assert map_to_srgb([np.ma.masked_equal([0, 1, 99], 99)])[0, 2].tolist() == [1, 0, 0]
    assert map_to_srgb([[0], [1]], limits=(1, 0))[:, 0].tolist() == [1, 0]
    assert map_to_srgb(np.eye(4)).shape == (4, 4, 3)


@pytest.mark.rendering
def test_colormap_as_vertex_colors_is_interpolated_across_faces():
    mesh = make_quad(None, colors=pt.colormap([0, 1, 1, 0], ["#f00", "#00f"]))
    albedo = render_front_view(mesh, size=(4, 4), samples=64).albedo[0]
    positions = (np.arange(4) + 0.5) / 4
    assert np.allclose(
        albedo, np.column_stack([1 - positions, 0 * positions, positions]), atol=0.01
    )


def test_colormap_invalid_argument_or_missing_matplotlib_raises(monkeypatch):
    for name, arguments in [
        ("cmap", {"cmap": "virdis"}),
        ("cmap", {"cmap": ["#fff"]}),
        ("limits", {"limits": 3}),
        ("missing", {"missing": "grey"}),
        ("values", {"values": ["a"]}),
        ("values", {"values": [1j]}),
    ]:
        with pytest.raises((ValueError, TypeError), match=name):
            pt.colormap(**{"values": [0, 1]} | arguments)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert pt.colormap([0, 1]).shape == (2, 3)
    with pytest.raises(ImportError, match=r"pip install '.\[plots\]'"):
        pt.colormap([0, 1], "magma")
