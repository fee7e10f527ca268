"""Builders of small model files, and helpers that inspect what is imported from them."""

import base64
import io
import json
import struct
import tracemalloc
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
import trimesh
from PIL import Image

import taichi_pt as pt
from taichi_pt.importers.registry import import_source

TRIANGLE = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)], np.float32)
CONCAVE_PENTAGON = np.array(
    [(0, 0, 0), (2, 0, 0), (2, 2, 0), (1, 0.5, 0), (0, 2, 0)]
)  # concave; area 2.5
SRGB_128_LINEAR = 0.21586
TRIANGLE_VERTICES_OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
TRIANGLE_OBJ = TRIANGLE_VERTICES_OBJ + "f 1 2 3\n"
PLY_POSITION = "property float x\nproperty float y\nproperty float z\n"


def write_file(directory, name, data):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def import_single_part(source, **options):
    (part,) = import_source(source, **options).parts
    return part


def compute_area(*parts):
    return sum(trimesh.triangles.area(part.vertices[part.faces]).sum() for part in parts)


def compute_face_normals(part):
    return trimesh.triangles.normals(part.vertices[part.faces])[0]


def encode_image(pixels=((10, 20, 30),), file_type="png"):
    """Return an encoded image. `pixels` may be a single row of colours."""
    pixels, stream = np.array(pixels, np.uint8), io.BytesIO()
    is_row = pixels.ndim == 2 and pixels.shape[1] in (3, 4)
    Image.fromarray(pixels[None] if is_row else pixels).save(stream, file_type, lossless=True)
    return stream.getvalue()


def create_zip(files, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as zip_file:
        for name, data in files.items():
            zip_file.writestr(name, data)
    return stream.getvalue()


def get_first_pixel(texture):
    return texture.pixels[0, 0].tolist()


def encode_data_uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


class GltfBuilder:
    """Builds a glTF file that starts with one triangle. `items` replace top-level properties."""

    def __init__(self, **items):
        self.data = b""
        self.primitive = {"attributes": {}}
        self.json = {
            "asset": {"version": "2.0"},
            "accessors": [],
            "bufferViews": [],
            "meshes": [{"primitives": [self.primitive]}],
            "nodes": [{"mesh": 0}],
            "scenes": [{"nodes": [0]}],
        } | items
        if "materials" in items:
            self.primitive["material"] = 0
        self.set_attributes(POSITION=TRIANGLE)

    def set_attributes(self, **attributes):
        self.primitive["attributes"] |= {k: self.add_accessor(v) for k, v in attributes.items()}
        return self

    def add_buffer_view(self, data):
        view = {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data)}
        self.data += data + bytes(-len(data) % 4)
        self.json["bufferViews"].append(view)
        return len(self.json["bufferViews"]) - 1

    def add_accessor(self, values, **overrides):
        values = values if isinstance(values, np.ndarray) else np.array(values, np.float32)
        component_types = {
            "int8": 5120,
            "uint8": 5121,
            "int16": 5122,
            "uint16": 5123,
            "uint32": 5125,
        }
        accessor = {
            "bufferView": self.add_buffer_view(values.tobytes()),
            "componentType": component_types.get(values.dtype.name, 5126),
            "count": len(values),
            "type": {1: "SCALAR", 16: "MAT4"}.get(values[0].size, f"VEC{values[0].size}"),
        }
        self.json["accessors"].append(
            {k: v for k, v in (accessor | overrides).items() if v is not None}
        )
        return len(self.json["accessors"]) - 1

    def write_gltf(self, directory, uri=None):
        buffer = {"byteLength": len(self.data), "uri": uri or encode_data_uri(self.data)}
        return write_file(directory, "a.gltf", json.dumps(self.json | {"buffers": [buffer]}))

    def write_glb(self, directory):
        buffers = [{"byteLength": len(self.data)}, *self.json.get("buffers", ())]
        text = json.dumps(self.json | {"buffers": buffers}).encode()
        text += b" " * (-len(text) % 4)
        body = struct.pack("<I4s", len(text), b"JSON") + text
        body += struct.pack("<I4s", len(self.data), b"BIN") + self.data
        return write_file(
            directory, "a.glb", struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body
        )


@contextmanager
def assert_low_memory():
    """Assert that the block allocates less than 32 MiB at its peak."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def assert_rejected(path, cause):
    with assert_low_memory(), pytest.raises(ValueError, match=f"{path.name}: .*{cause}"):
        pt.load(path)


def build_gltf_with_image(data):
    model = GltfBuilder(materials=[{"normalTexture": {"index": 0}}], textures=[{"source": 0}])
    model.json["images"] = [{"bufferView": model.add_buffer_view(data)}]
    return model


def make_triangle_collada(library, scene_nodes):
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
      <library_geometries><geometry id="geometry0"><mesh><source id="p">
      <float_array id="a">0 0 0 1 0 0 0 1 0</float_array><technique_common><accessor source="#a">
      <param name="X"/><param name="Y"/><param name="Z"/></accessor></technique_common></source>
      <vertices id="v"><input semantic="POSITION" source="#p"/></vertices><triangles>
      <input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2</p></triangles></mesh></geometry>
      </library_geometries><library_nodes>{library}</library_nodes><library_visual_scenes>
      <visual_scene id="w"><node>{scene_nodes}</node></visual_scene>
      </library_visual_scenes></COLLADA>"""
