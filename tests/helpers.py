"""Scenes and statistics that several test files share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import taichi_pt as pt

ROOT = Path(__file__).resolve().parents[1]


def get_asset_path(name):
    """Return the path of the model `name` in TAICHI_PT_ASSETS, or skip the test if it is absent."""
    path = Path(os.environ.get("TAICHI_PT_ASSETS", ROOT.parent / "shared/assets")) / name
    if not path.exists():
        pytest.skip(f"needs {name} in TAICHI_PT_ASSETS")
    return path


def make_square(half_width=1.0, y=0.0):
    """Return the vertices and faces of a square at height `y` that faces +y."""
    vertices = [
        (-half_width, y, -half_width),
        (-half_width, y, half_width),
        (half_width, y, half_width),
        (half_width, y, -half_width),
    ]
    return np.array(vertices), np.array([(0, 1, 2), (0, 2, 3)])


def make_top_camera(height=1.0, fov=1.0, x=0.0):
    return pt.Camera((x, height, 0), (x, 0, 0), fov=fov)


def make_transform(x=0.0, y=0.0, z=0.0, scale=1.0):
    matrix = np.diag([*np.broadcast_to(scale, 3), 1.0])
    matrix[:3, 3] = x, y, z
    return matrix


def make_quad(material, **options):
    """Return the square from (-1, -1) to (1, 1) that faces +z, with UVs from 0 to 1."""
    uv = np.array([(0.0, 0), (1, 0), (1, 1), (0, 1)])
    geometry = np.column_stack([2 * uv - 1, np.zeros(4)]), [(0, 1, 2), (0, 2, 3)]
    return pt.Mesh(geometry, material, **{"uv": uv} | options)


def render_front_view(*objects, size=(4, 4), samples=4, environment=0, side=1, height=2, **options):
    """Render `objects` orthographically from +z, or from -z if `side` is -1."""
    camera = pt.Camera.orthographic((0, 0, 5 * side), (0, 0, 0), height)
    scene = pt.Scene(*objects, camera=camera, environment=pt.Environment(environment))
    frame = pt.render(scene, size=size, samples=samples, filter="box", **options)
    assert frame.discarded == 0
    return frame


def run_python(code, directory, **environment):
    """Run `code` in a subprocess in `directory`, and return its stdout and stderr.

    It selects its backend automatically, unless TAICHI_PT_BACKEND is `cpu`, in which case the GPU
    may be unusable.
    """
    script = Path(directory) / "script.py"
    script.write_text(code, encoding="utf-8")
    inherited_environment = {
        name: value
        for name, value in os.environ.items()
        if name != "TAICHI_PT_BACKEND" or value == "cpu"
    }
    result = subprocess.run(
        [sys.executable, script],
        env=inherited_environment | environment,
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def render_seeded_images(renderer, samples, count, first_seed=0):
    images = []
    for seed in range(first_seed, first_seed + count):
        renderer.reset(seed)
        frame = renderer.render(samples)
        assert frame.discarded == 0
        images.append(frame.color)
    return np.array(images, np.float64)


def count_differing_pixels(actual, expected, relative_tolerance=0.0):
    """Count the pixels in which two sets of images fail Welch's t-test, Sidak-corrected to 1%.

    A pixel with near-zero variance may differ by rounding error plus the relative tolerance `relative_tolerance`.
    """
    actual, expected = actual.sum(axis=3), expected.sum(axis=3)
    actual_mean, expected_mean = actual.mean(axis=0), expected.mean(axis=0)
    actual_variance, expected_variance = (
        images.var(axis=0, ddof=1) / len(images) + 1e-30 for images in (actual, expected)
    )
    degrees_of_freedom = (actual_variance + expected_variance) ** 2 / (
        actual_variance**2 / (len(actual) - 1) + expected_variance**2 / (len(expected) - 1)
    )
    difference = np.maximum(
        np.abs(actual_mean - expected_mean) - (1e-5 + relative_tolerance) * expected_mean, 0
    )
    p_values = 2 * stats.t.sf(
        difference / np.sqrt(actual_variance + expected_variance), degrees_of_freedom
    )
    return int((p_values < 1 - 0.99 ** (1 / p_values.size)).sum())


def compute_chi_square_p_value(observed, expected):
    """Return the p-value of the `observed` counts, pooling the bins where `expected` is below 5."""
    observed, expected = np.ravel(observed), np.ravel(expected)
    is_pooled = expected < 5
    pooled = observed[is_pooled].sum(), max(expected[is_pooled].sum(), 0.5)
    observed, expected = (
        np.append(observed[~is_pooled], pooled[0]),
        np.append(expected[~is_pooled], pooled[1]),
    )
    return stats.chi2.sf(((observed - expected) ** 2 / expected).sum(), len(observed) - 1)
