"""Shadow catchers, transparent backgrounds and diagnostic images, compared with closed forms."""

import numpy as np
import pytest
import trimesh
from helpers import make_square, make_transform

import taichi_pt as pt

pytestmark = [pytest.mark.rendering, pytest.mark.usefixtures("all_features_kernel")]

TOP_CAMERA = pt.Camera.orthographic((0, 9, 0), (0, 0, 0), 8, up=(0, 0, -1))
OBLIQUE_SUN = pt.SunLight((1, -1, 0), irradiance=2, angle=0)


def render_shadow(*lights, fade=0.0, samples=16, light_sampling="auto", **options):
    """Render a square of side 2 at height 2 above a shadow catcher. A pixel is 0.25 units wide."""
    floor = pt.Plane(material=pt.ShadowCatcher(fade=fade))
    scene = pt.Scene(pt.Mesh(make_square(1, 2)), floor, *lights, camera=TOP_CAMERA, **options)
    return pt.render(
        scene, size=(32, 32), samples=samples, filter="box", light_sampling=light_sampling
    )


def test_catcher_alpha_equals_occluded_fraction_of_light():
    frame = render_shadow(
        OBLIQUE_SUN, pt.SunLight((-1, -1, 0), irradiance=6, angle=0), transparent=True, samples=64
    )
    rows = frame.alpha[12:20]
    assert (rows[:, 12:20] == 1).all() and not frame.alpha[:12].any() and not rows[:, :4].any()
    assert rows[:, 20:28].mean() == pytest.approx(0.25, abs=0.01)
    assert rows[:, 4:12].mean() == pytest.approx(0.75, abs=0.01)
    assert not frame.color[:, 20:].any() and frame.color[12:20, 12:20].all()
    assert (frame.object_id[:, 20:] == -1).all() and np.isinf(frame.depth[:, 20:]).all()


@pytest.mark.parametrize("light_sampling", ["auto", "none"])
def test_catcher_under_mesh_light_has_opaque_umbra(light_sampling):
    emitter = pt.Mesh(make_square(1.5), pt.Emissive(9), transform=make_transform(-20, 20))
    alpha = render_shadow(emitter, transparent=True, light_sampling=light_sampling).alpha
    assert alpha[14:18, 22:26].min() > 0.97 and not alpha[:8].any()


def test_catcher_darkens_opaque_background():
    frame = render_shadow(
        pt.SunLight((1, -1, 0), irradiance=1e4, angle=0), environment=pt.Environment(0.5)
    )
    assert (frame.alpha == 1).all() and np.allclose(frame.color[:8], 0.5, atol=1e-3)
    assert frame.color[12:20, 20:28].max() < 0.01


def test_catcher_fade_removes_shadow_at_image_border():
    low_sun = pt.SunLight((3.5, -2, 0), angle=0)
    assert render_shadow(low_sun, transparent=True).alpha[16, -1] == 1
    row = render_shadow(low_sun, transparent=True, fade=0.12).alpha[16, -5:]
    assert row[-1] == 0 and (np.diff(row) < 0).all() and row[0] == 1


def test_catcher_under_environment_has_contact_shadow_and_zero_alpha_elsewhere():
    scene = pt.Scene(pt.Mesh(trimesh.creation.box()), camera=TOP_CAMERA, transparent=True)
    scene.environment = pt.Environment(1)
    assert scene.add_floor().point[1] == pytest.approx(-0.5, abs=1e-4)
    frame = pt.render(scene, size=(64, 64), noise=0.05, filter="box")
    assert 0.2 < frame.alpha[30:34, 36].mean() < 0.5  # a wall occludes up to half the hemisphere
    assert not frame.alpha[:20].any() and not frame.alpha[:, 44:].any()


@pytest.mark.parametrize("transparent", [False, True])
def test_denoiser_reduces_catcher_shadow_noise(transparent):
    pytest.importorskip("pyoidn")
    options = {"environment": pt.Environment(1), "transparent": transparent}
    scene = pt.Scene(pt.Mesh(trimesh.creation.box((2, 2, 2))), camera=TOP_CAMERA, **options)
    scene.add_floor()
    noisy, reference = (pt.render(scene, size=(48, 48), samples=count) for count in (4, 128))

    def compute_error(frame):
        difference = (
            frame.alpha - reference.alpha
            if transparent
            else (frame.color - reference.color)[..., 0]
        )
        return difference[16:32, 32:36].std()

    assert compute_error(noisy.denoised()) < 0.5 * compute_error(noisy)


def test_catcher_reflects_light_like_diffuse_material():
    def render_underside(material):
        camera = pt.Camera((0, 1, 0), (0, 2, 0), fov=5)
        scene = pt.Scene(
            pt.Mesh(make_square(1, 2)), pt.Plane(material=material), OBLIQUE_SUN, camera=camera
        )
        return pt.render(scene, size=(4, 4), samples=32).color

    assert np.allclose(render_underside(pt.ShadowCatcher(0.4)), render_underside(pt.Diffuse(0.4)))


def test_add_floor_without_bounded_shapes_raises():
    with pytest.raises(ValueError, match="no shape"):
        pt.Scene(pt.Plane()).add_floor()


@pytest.mark.parametrize(
    ("diagnostic", "expected_unoccluded", "expected_occluded"),
    [
        ("no_shadows", 0.4 * 2**0.5 / np.pi, 0.4 * 2**0.5 / np.pi),
        ("irradiance", 2**0.5 / np.pi, 0),
        ("brdf", 0.4, 0.4),
    ],
)
def test_diagnostic_image_matches_closed_form(diagnostic, expected_unoccluded, expected_occluded):
    occluder, floor = pt.Mesh(make_square(1, 2), pt.Diffuse(0)), pt.Plane(material=pt.Diffuse(0.4))
    renderer = pt.Renderer(
        pt.Scene(occluder, floor, OBLIQUE_SUN, camera=TOP_CAMERA), (32, 32), filter="box"
    )
    original = renderer.render(2).color
    renderer.diagnostic = diagnostic
    color = renderer.render(2).color
    assert np.allclose(color[:8], expected_unoccluded, rtol=1e-4)
    assert np.allclose(color[12:20, 20:28], expected_occluded, rtol=1e-4)
    renderer.diagnostic = None
    assert np.allclose(renderer.render(2).color, original)
