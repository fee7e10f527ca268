"""Environment lighting."""

import os
from typing import Any

import numpy as np

from taichi_pt.image.io import check_pixel_count
from taichi_pt.scene.color import MAX_RADIANCE, validate_light_color, validate_light_strength
from taichi_pt.scene.editable import Editable, TrackedAttribute
from taichi_pt.scene.schema import Schema
from taichi_pt.scene.texture import Texture, is_pil_image, linearize_pixels, read_image_pixels
from taichi_pt.util.validation import (
    Array,
    Triple,
    make_read_only,
    validate_array,
    validate_flag,
    validate_number,
)

# The forward, right and down axes of each cube map face, in OpenGL's convention.
_X, _Y, _Z = np.eye(3)
_CUBE_FACE_AXES = np.array(
    [(_X, -_Z, -_Y), (-_X, _Z, -_Y), (_Y, _X, _Z), (-_Y, _X, -_Z), (_Z, _X, -_Y), (-_Z, -_X, -_Y)]
)


def _validate_source(name: str, value: Any) -> Triple | Array:
    if isinstance(value, Texture):
        raise TypeError(f"{name} must be a colour, an image or six images, got a Texture")
    if isinstance(value, str | os.PathLike):
        return (
            validate_light_color(name, str(value))
            if str(value)[:1] == "#"
            else _read_linear_image(name, value)
        )
    if is_pil_image(value):
        return _read_linear_image(name, value)
    is_cube = isinstance(value, tuple | list) and len(value) == 6
    if is_cube or (value := validate_array(name, value)).ndim == 4:
        return _convert_cube_map([_read_linear_image(name, face) for face in value])
    return validate_light_color(name, value) if value.ndim < 2 else _read_linear_image(name, value)


class Environment(Editable):
    """An infinitely distant light of radiance `source * strength`. `Environment(0)` is black.

    `source` is a colour, a lat-long image, or six cube faces (+X, -X, +Y, -Y, +Z, -Z); an image is
    a path or an array. The centre of a lat-long image is behind a model seen from the front.
    `rotation` is in degrees about the scene's up axis, anticlockwise from above. With
    `visible=False` it still lights the scene, but the background is transparent.
    """

    __slots__ = ()
    source = TrackedAttribute(_validate_source)
    """A colour, or a linear lat-long image."""
    strength = TrackedAttribute(validate_light_strength)
    rotation = TrackedAttribute(validate_number)
    visible = TrackedAttribute(validate_flag)

    SCHEMA = Schema("Environment", "source strength rotation visible enabled")

    def __init__(
        self,
        source: Any,
        strength: float = 1,
        rotation: float = 0,
        visible: bool = True,
        *,
        enabled: bool = True,
    ) -> None:
        super().__init__()
        self.source, self.strength, self.rotation = source, strength, rotation
        self.visible, self.enabled = visible, enabled
        max_radiance = float(np.max(self.source)) * self.strength
        validate_number("source times strength", max_radiance, 0, MAX_RADIANCE)

    def __repr__(self) -> str:
        shape = np.shape(self.source)
        source = f"{shape[1]}x{shape[0]} image" if len(shape) == 3 else self.source
        return f"<Environment {source}, strength={self.strength}>"


def _read_linear_image(name: str, image: Any) -> Array:
    return linearize_pixels(read_image_pixels(name, image))


def _convert_cube_map(faces: list[Array]) -> Array:
    """Resample to a lat-long image of at least the same resolution. Cube maps are left-handed."""
    face_size = faces[0].shape[0]
    if len(faces) != 6 or any(face.shape[:2] != (face_size, face_size) for face in faces):
        sizes = ", ".join(f"{face.shape[1]}x{face.shape[0]}" for face in faces)
        raise ValueError(f"source must be six square faces of one size, got {sizes}")
    height = max(2 * face_size, 256)
    check_pixel_count("source, as a lat-long image,", 2 * height, height)
    cube = np.array(faces)
    azimuths = (np.arange(2 * height) + 0.5) / height * np.pi - np.pi
    image = np.empty((height, 2 * height, 3), np.float32)
    for row, polar in enumerate((np.arange(height) + 0.5) / height * np.pi):
        horizontal = np.outer(np.sin(azimuths), _X) + np.outer(np.cos(azimuths), _Z)
        directions = np.sin(polar) * horizontal + np.cos(polar) * _Y
        face = (directions @ _CUBE_FACE_AXES[:, 0].T).argmax(axis=1)
        depth, *face_coordinates = np.einsum("nax,nx->an", _CUBE_FACE_AXES[face], directions)
        texel = np.clip((face_coordinates / depth + 1) * face_size / 2 - 0.5, 0, face_size - 1)
        (x, y), (s, t) = texel.astype(int), (texel % 1)[..., None]
        x1, y1 = np.minimum(x + 1, face_size - 1), np.minimum(y + 1, face_size - 1)
        top, bottom = (cube[face, r, x] * (1 - s) + cube[face, r, x1] * s for r in (y, y1))
        image[row] = top * (1 - t) + bottom * t
    return make_read_only(image)
