"""Each updater rebuilds only what an edit invalidates, and the result matches a fresh scene."""

from collections import Counter

import numpy as np
import pytest
from compiler_helpers import (
    BOX,
    ICOSPHERE,
    assert_matches_fresh_renderer,
    compile_scene,
    create_renderer,
)
from helpers import make_quad, make_square, make_transform

import taichi_pt as pt
from taichi_pt.compiler.geometry.shape_types import get_submesh_type
from taichi_pt.compiler.lights import emitter_list, environment
from taichi_pt.compiler.lights import updater as light_updater
from taichi_pt.compiler.materials import updater as material_updater
from taichi_pt.scene.lights import Light

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]
CHECKER = pt.Texture("checker", scale=2)
COLORS = np.random.default_rng(0).random((2, len(BOX.vertices), 3))
PACK, LIST, TREE = "pack_material", "build_emitter_list", "build_light_tree"
RECEIVERS, ENVIRONMENT = "sample_receivers", "compile_environment"


@pytest.fixture
def call_counts(monkeypatch):
    counts = Counter()

    def count_calls(module, name):
        function = getattr(module, name)

        def call_counted(*arguments):
            counts[name] += 1
            return function(*arguments)

        monkeypatch.setattr(module, name, call_counted)

    count_calls(material_updater, PACK)
    count_calls(light_updater, LIST)
    count_calls(light_updater, RECEIVERS)
    count_calls(emitter_list, TREE)
    count_calls(environment, ENVIRONMENT)
    return counts


def make_emitter(base_color=0.5, emission=2, **options):
    return pt.Principled(base_color, emission=emission, **options)


def create_shapes():
    quad_transform = make_transform(0, 1, -2)
    return {
        "floor": pt.Mesh(make_square(4, -1), pt.Diffuse(CHECKER)),
        "untinted": pt.Mesh(BOX, make_emitter(), colors=COLORS[0], transform=make_transform(-2)),
        "tinted": pt.Mesh(BOX, pt.Emissive(), colors=COLORS[0], transform=make_transform(2)),
        "textured": make_quad(make_emitter(emission=CHECKER), transform=quad_transform),
        "instances": pt.Instances(
            pt.Mesh(ICOSPHERE, pt.Emissive()), [np.eye(4)], colors=[(1, 0, 0)]
        ),
    }


@pytest.mark.parametrize(
    ("shape", "attribute", "value", "expected"),
    [
        ("floor", "material", pt.Metal("gold", roughness=0.5), []),
        ("floor", "enabled", False, []),
        ("floor", "material", pt.Emissive(), [LIST, TREE, RECEIVERS]),
        ("untinted", "material", make_emitter((0.9, 0.1, 0.1), roughness=0.9), []),
        ("untinted", "colors", COLORS[1], []),
        ("untinted", "cull", "front", []),
        ("untinted", "material", make_emitter(0), [LIST, TREE]),
        ("untinted", "material", make_emitter(emission=9), [LIST, TREE]),
        ("untinted", "material", make_emitter(opacity=0.3), [LIST, TREE]),
        ("untinted", "material", pt.Diffuse(), [LIST, TREE]),
        ("untinted", "enabled", False, [LIST, TREE]),
        ("tinted", "material", pt.Emissive(), []),
        ("tinted", "colors", COLORS[1], [LIST, TREE]),
        ("textured", "material", make_emitter(0.1, CHECKER), []),
        ("textured", "material", make_emitter(0.5, pt.Texture("checker")), [LIST, TREE]),
        ("textured", "uv", [(1, 0), (0, 0), (0, 1), (1, 1)], [LIST, TREE]),
        ("instances", "colors", [(0, 1, 0)], [LIST, TREE]),
    ],
)
def test_material_edit_rebuilds_lights_only_if_emission_changes(
    call_counts, shape, attribute, value, expected
):
    shapes = create_shapes()
    renderer = create_renderer(*shapes.values())
    call_counts.clear()
    setattr(shapes[shape], attribute, value)
    actual = renderer.render(8)
    assert call_counts == Counter([PACK, *expected])
    fresh = pt.Renderer(renderer.scene, renderer.size, max_bounces=renderer.max_bounces)
    assert np.allclose(actual.color, fresh.render(8).color, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("material", "expected"), [(pt.Diffuse(pt.Texture(COLORS)), []), (pt.Emissive(), [LIST, TREE])]
)
def test_adding_shape_packs_only_its_material(call_counts, material, expected):
    renderer = create_renderer(*create_shapes().values())
    call_counts.clear()
    renderer.scene.add(sphere := pt.Spheres((0, 0, 2), 0.5, material))
    renderer.prepare()
    assert call_counts == Counter([PACK, RECEIVERS, *expected])
    assert_matches_fresh_renderer(renderer)
    call_counts.clear()
    renderer.scene.remove(sphere)
    renderer.prepare()
    assert call_counts == Counter([RECEIVERS, *expected])
    assert_matches_fresh_renderer(renderer)


def test_removing_image_frees_it_and_relocates_others():
    large, small = pt.Texture(np.ones((512, 512), np.float32)), pt.Texture(COLORS)
    quads = make_quad(pt.Diffuse(large), transform=make_transform(2)), make_quad(pt.Diffuse(small))
    renderer = create_renderer(*quads)
    initial_bytes = renderer.scene_bytes
    quads[0].material = pt.Diffuse()
    assert_matches_fresh_renderer(renderer)
    assert renderer.scene_bytes < initial_bytes - 1e6


def test_environment_edit_uploads_only_new_image(call_counts):
    renderer = create_renderer(*create_shapes().values())
    call_counts.clear()
    renderer.scene.environment = pt.Environment(COLORS)
    renderer.prepare()
    renderer.scene.environment.rotation = 90
    renderer.prepare()
    assert call_counts == {ENVIRONMENT: 1}


def test_unknown_shape_and_light_types_raise():
    with pytest.raises(TypeError, match="shape must be one of Mesh.*got str"):
        get_submesh_type("cube")
    with pytest.raises(TypeError, match="light must be a SunLight.*got Light"):
        compile_scene(pt.Scene(pt.Mesh(BOX), Light(1, True, None)))
