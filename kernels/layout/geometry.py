"""Primitives, faces, instances, binary BVH nodes, and the header of the `scene_data` buffer."""


class Primitive:
    """Integers: one element of a BVH leaf or of the emitter list.

    A triangle stores three vertex indices. Any other primitive stores a negative `PrimitiveType`
    in place of the third index.
    """

    VERTEX_INDICES = 0
    TYPE = 2
    FACE = 3  # index of its `Face`; for an instance, of any face of the instanced mesh
    SIZE = 4


class PrimitiveType:
    """Negative values of `Primitive.TYPE`, with the meaning of words 0 and 1 for each."""

    SPHERE = -1  # the vertex index of its centre; its radius as a float
    PLANE = -2  # the vertex index of a point on it; the vertex index of its normal
    INSTANCE = -3  # the first of two vertices that bound it; its `Instance` offset in `scene_data`


MAX_GROUPS = 5
"""The limit on top-level BVHs. A ray visits every root, so each costs it one node test."""
MAX_PLANES = 56
"""Planes are unbounded, so they are stored outside the BVHs, in leaves of seven."""
MAX_ROOTS = 2 * MAX_GROUPS + MAX_PLANES // 7


class Face:
    """Integers: the shading data of one primitive, in the face order of the source meshes."""

    SUBMESH = 0
    NORMALS = 1  # one octahedral normal for each of the three corners; 0 for flat shading
    SIZE = 4


class SceneData:
    """Integers: the header of `scene_data`, the buffer for records of variable number or size.

    `Instance` records, the `AttributeOffsets` table, `TextureBinding` records and vertex
    attributes follow the header, in any order. Floats are stored as their bits.
    """

    ATTRIBUTE_OFFSETS = 0  # offset of the table that has one `AttributeOffsets` for each submesh
    ROOT_COUNT = 1
    ROOTS = 2  # the initial traversal stack: BVH roots, then the leaves of planes on top
    HEADER_SIZE = ROOTS + MAX_ROOTS  # the size of the header


class Instance:
    """In `scene_data`: one instance of a mesh that has its own object space and BVH."""

    TO_WORLD = 0  # 3x4 floats, column-major: object space to render space
    TO_LOCAL = 12  # 3x3 floats: the inverse, applied after subtracting the translation
    COLOR = 21
    TRANSFORM_ERROR_BOUND = 24  # float: rounding error of a point's round trip to object space
    HANDEDNESS = 25  # float: the sign of the determinant
    ROOT = 26  # the root node of the mesh's BVH
    INDEX = 27  # in `Instances.transforms`
    SIZE = 28


class BinaryNode:
    """Integers: an inner node of the binary BVH. With n primitives, nodes 0 to n - 1 are leaves."""

    CHILDREN = 0
    PRIMITIVE_COUNT = 2  # in its subtree
    HEIGHT = 3
    SIZE = 4
