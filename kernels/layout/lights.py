"""The emitter list, the light tree over it, and the records of all lights.

An emitter is an emissive primitive: pbrt's `DiffuseAreaLight`, or Cycles' mesh light. A light
sample first selects a `LightRecord`, one of which stands for the whole emitter list.
"""


class EmitterRecord:
    """Integers: a `Primitive`, and its interval in the CDF of its list, in units of 2^-32.

    The `lights` buffer holds, in order:

    1. A header, the size of one record, that refers to the scene's list.
    2. The list of each instanced mesh, and then the scene's list. The record of an instance refers
       to its mesh's list.
    3. A cutpoint table for each list. For a list of n records, word i is the offset of the record
       whose interval contains i / n.
    4. The light tree, if there is one.
    5. The tree's leaf table: pairs of an emitter id and the first CDF value of its leaf, sorted by
       id. A pair applies to all ids up to that of the next pair.
    """

    # In the header and in an instance's record, in place of `Primitive` words 0 and 3:
    CUTPOINT_TABLE = 0  # the offset of the list's table
    LIST_LENGTH = 3

    # In the header only:
    LEAF_TABLE = 1
    LEAF_TABLE_LENGTH = 2
    TREE_ROOT = 4  # in rows of eight words

    CDF_FIRST = 4
    CDF_LAST = 5  # inclusive
    SUBMESH = 6
    CELL = 7  # n << CELL_BITS | k: cell k of a triangle that is subdivided into n^2 equal cells
    SIZE = 8


CELL_BITS = 20


class LightTreeNode:
    """A node of the light tree, in rows that hold one word for each of its 8 children.

    Means and variances are weighted by power. The last two rows are integers; the rest are floats.
    """

    CENTROID = 0  # three rows
    POSITION_VARIANCE = 3  # the mean squared distance from the centroid
    NEGATED_NORMAL = 4  # three rows: minus the mean normal. A two-sided emitter's normal is zero
    NORMAL_VARIANCE = 7  # approximate, along one axis
    POWER = 8  # in CDF units; 0 for an empty slot
    CDF_WIDTH = 9  # exceeds `POWER` for very dim emitters, each of which has at least one unit
    CDF_FIRST = 10
    CHILD_ROW = 11  # the first row of the child's node; 0 for a leaf
    ROW_COUNT = 12


class LightRecord:
    """Floats: an analytic light, the environment map or the emitter list, and its pmf."""

    CDF_FIRST = 0
    PMF = 1
    TYPE = 2
    DIRECTION = 3  # towards a distant light, or opposite to a spot light's axis
    ONE_MINUS_COS_ANGLE = 6  # of a distant light's angular radius, or a spot light's half-angle
    FALLOFF_WIDTH = 7  # the range of 1 - cosine over which a spot light falls off
    COLOR = 8  # a distant light's radiance (irradiance for a delta light); a point's intensity
    POSITION = 11
    SIZE = 14
