"""The stored keys of a data set's manifest and label files.

The keys are spelt out here, so that renaming or adding a parameter elsewhere leaves existing data
sets valid.
"""

from typing import Any

from taichi_pt.image.frame import Frame
from taichi_pt.rendering.stop_criteria import StopCriteria
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.schema import StoredField
from taichi_pt.scene.serialization import compute_scene_digest
from taichi_pt.util.validation import Array

RENDERER_FIELDS = (
    StoredField("max_bounces", default=32),
    StoredField("seed", default=0),
    StoredField("filter", default="gaussian"),
    StoredField("light_sampling", default="auto"),
    StoredField("roulette", default=True),
)
"""The keyword options of `Renderer`. The manifest omits those that are at their default."""


def serialize_settings(
    scene: Scene,
    renderer_options: dict[str, Any],
    criteria: StopCriteria,
    image_format: str,
    tonemap: str,
    denoise: bool,
) -> dict[str, Any]:
    """Return the manifest's `settings`, which must match for a data set to be resumed."""
    settings = {}
    for field in RENDERER_FIELDS:
        if (value := renderer_options.get(field.attribute, field.default)) != field.default:
            settings[field.stored_name] = value
    return settings | {
        "samples": criteria.samples,
        "noise": criteria.noise,
        "seconds": criteria.seconds,
        "scene": compute_scene_digest(scene, camera=False),
        "exposure": scene.exposure,
        "format": image_format,
        "tonemap": tonemap,
        "denoise": denoise,
    }


def serialize_objects(scene: Scene) -> list[dict[str, Any]]:
    """Return the `objects` of the manifest and of `transforms.json`."""
    return [
        {"id": shape.id, "name": shape.name, "type": shape.SCHEMA.stored_name}
        for shape in scene.shapes
    ]


def serialize_labels(frame: Frame) -> dict[str, Array]:
    """Return the arrays of a label file, by key."""
    return {
        "depth": frame.depth,
        "normal": frame.normal,
        "albedo": frame.albedo,
        "object_id": frame.object_id,
        "instance_id": frame.instance_id,
    }
