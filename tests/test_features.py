"""The integrator's compile-time feature flags, and the order of its arguments."""

import inspect

import numpy as np
import pytest
import trimesh
from helpers import make_quad, make_square, make_transform

import taichi_pt as pt
from taichi_pt.kernels.integrator.megakernel import trace_paths
from taichi_pt.kernels.integrator.state import FilmView
from taichi_pt.kernels.layout.arguments import SceneView
from taichi_pt.kernels.layout.features import Features
from taichi_pt.kernels.layout.passes import PASSES

CAMERA = pt.Camera((0.3, 1.1, 3), (0, 0.4, 0))
OPTIONAL_FLAGS = set(Features._fields) - {"environment_map"}
"""The flags that may be enabled in a scene that has no data for them."""


def make_diffuse_scene():
    return pt.scenes.cornell()


def make_analytic_scene():
    """Return a scene with analytic shapes and lights, a shadow catcher and a thin lens."""
    return pt.Scene(
        pt.Spheres((-0.5, 0.5, 0), 0.5, pt.Metal("gold", roughness=0.3)),
        pt.Spheres((0.6, 0.4, 0), 0.4, pt.Diffuse(0.6, 0.5)),
        pt.Plane(material=pt.ShadowCatcher()),
        pt.PointLight((1, 2, 1)),
        pt.SunLight((1, -1, 0)),
        camera=pt.Camera(CAMERA.position, CAMERA.target, aperture=0.05),
        transparent=True,
    )


def make_principled_scene():
    """Return a scene with a texture and smooth-shaded instances, without glass or coats."""
    texture = pt.Texture(np.random.default_rng(0).random((4, 4, 3), np.float32))
    sphere = pt.Mesh(trimesh.creation.icosphere(1, 0.4), pt.Principled(0.8, 0.5, 0.3), smooth=True)
    return pt.Scene(
        make_quad(pt.Principled(texture), transform=make_transform(z=-1)),
        pt.Instances(sphere, [make_transform(-0.5, 0.4), make_transform(0.5, 0.4)]),
        pt.Mesh(make_square(3)),
        camera=CAMERA,
        environment=pt.Environment(1),
    )


SCENE_FACTORIES = make_diffuse_scene, make_analytic_scene, make_principled_scene


def get_enabled_flags(renderer):
    return {flag for flag in OPTIONAL_FLAGS if getattr(renderer.dispatcher.view.features, flag)}


@pytest.mark.rendering
def test_every_optional_flag_is_disabled_in_some_scene():
    renderers = [pt.Renderer(make_scene(), (8, 8)) for make_scene in SCENE_FACTORIES]
    assert set.intersection(*map(get_enabled_flags, renderers)) == set()


@pytest.mark.rendering
@pytest.mark.parametrize("make_scene", SCENE_FACTORIES)
def test_all_features_kernel_matches_specialised_kernel(request, make_scene):
    renderer = pt.Renderer(make_scene(), (16, 16))
    expected = renderer.render(8)
    assert get_enabled_flags(renderer) < OPTIONAL_FLAGS
    assert expected.direct.any() and expected.indirect.any()
    request.getfixturevalue("all_features_kernel")
    renderer.reset()
    actual = renderer.render(8)
    assert get_enabled_flags(renderer) == OPTIONAL_FLAGS
    for each in PASSES:
        images = getattr(actual, each.name), getattr(expected, each.name)
        assert np.allclose(*images, rtol=1e-3, atol=1e-4), each.name


def test_trace_paths_parameters_follow_scene_view_and_film_view_fields():
    parameters = tuple(inspect.signature(trace_paths).parameters)
    scene_fields = tuple(name for name in SceneView._fields if name != "params_offset")
    assert parameters[: len(scene_fields)] == scene_fields
    assert parameters[-len(FilmView._fields) :] == FilmView._fields
