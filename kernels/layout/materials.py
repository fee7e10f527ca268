"""Materials, submeshes and texture bindings.

A submesh is the set of a shape's primitives that share a material. The `materials` buffer has one
row of `MaterialRecord.SIZE` floats for each submesh: a `MaterialRecord`, then a `SubmeshRecord`.
The offsets of both count from the start of the row, so a kernel reads either with one index.
"""


class SubmeshRecord:
    """Floats: the words of a row that depend on the submesh as well as on its material."""

    LIGHT_PDF_AREA = 46  # per unit of luminance, if emitters were sampled exactly by power
    IS_SUBDIVIDED = 47  # whether the emitter list may subdivide its triangles into cells
    CUTOUT = 48  # whether opacity or vertex alphas may let a ray through
    CULLED_SIDE = 49  # 1 for the front, 0 for the back, -1 for neither
    COINCIDENT_PRIORITY = 50  # of two coincident surfaces, a ray hits the one with the higher value
    CREASE_COSINE = 51  # normals are smoothed between faces whose cosine is at least this
    # Three matrix rows and a translation, from the space of the vertices to texture space. There
    # the shape is centred on the origin, its longest side is 1, and y is up.
    TEXTURE_SPACE = 52
    TEXTURE_SPACE_SIZE = 12


class MaterialRecord:
    """Floats: the parameters of a material, followed by its flags.

    A texture may replace any word below `PARAMETER_COUNT`. The parameters that more kernels read
    come first, so that a specialised kernel loads only a prefix.
    """

    OPACITY = 0
    EMISSION = 1
    STRENGTH = 4  # multiplies `EMISSION`
    COLOR = 5  # reflectance at normal incidence
    ROUGHNESS = 8
    ETA = 9
    K = 12  # negative if it is to be derived from `COLOR`
    NORMAL = 15  # in tangent space; zero without a normal map
    SPECULAR_COLOR = 18
    EXPONENT = 21
    SPECULAR = 22
    METALLIC = 23
    IOR = 24
    TRANSMISSION = 25
    ATTENUATION = 26  # the transmittance over `DISTANCE`
    DISTANCE = 29
    COAT = 30
    COAT_ROUGHNESS = 31
    COAT_NORMAL = 32
    SHEEN = 35
    SHEEN_ROUGHNESS = 38
    PARAMETER_COUNT = 39

    TYPE = 39
    EMITTING_SIDES = 40  # 0, 1 for the front only, or 2
    MULTISCATTER = 41
    THIN = 42
    ALPHA_CUTOFF = 43  # negative for alpha blending
    TINTS_EMISSION = 44  # whether vertex colours multiply the emission; set if `COLOR` is black
    IS_SHADOW_CATCHER = 45

    SIZE = SubmeshRecord.TEXTURE_SPACE + SubmeshRecord.TEXTURE_SPACE_SIZE  # of the whole row


NORMAL_PARAMETERS = (MaterialRecord.NORMAL, MaterialRecord.COAT_NORMAL)
COLOR_PARAMETERS = (
    MaterialRecord.EMISSION,
    MaterialRecord.COLOR,
    MaterialRecord.SPECULAR_COLOR,
    MaterialRecord.ATTENUATION,
    MaterialRecord.SHEEN,
)
"""Integer textures on these parameters are sRGB by default."""
VECTOR_PARAMETERS = (*COLOR_PARAMETERS, *NORMAL_PARAMETERS, MaterialRecord.ETA, MaterialRecord.K)
"""The parameters that occupy three words."""


ABSENT = -(2**31)
"""The attribute offset of an attribute that a submesh does not have."""


class AttributeOffsets:
    """Integers: the offsets in `scene_data` of one submesh's attributes, or `ABSENT`.

    Each is biased to vertex or face 0, so that kernels index it with scene-wide indices.
    """

    VERTEX_COLORS = 0
    FACE_COLORS = 1
    ALPHAS = 2
    UVS = 3  # one word for each of the two UV sets
    TANGENTS = 5
    NORMAL_UVS = 6  # the UV set of the normal map
    BINDINGS_BEGIN = 7  # its `TextureBinding` records, sorted by target; not biased
    BINDINGS_END = 8
    SIZE = 9


class TextureBinding:
    """In `scene_data`: a texture that is bound to one material parameter."""

    TARGET = 0  # the parameter's offset in `MaterialRecord`
    IS_VECTOR = 1  # whether the parameter has three words
    ENCODING = 2
    TEXEL_OFFSET = 3  # the image's first word in `texels`
    WIDTH = 4
    HEIGHT = 5
    CHANNEL_COUNT = 6
    CHANNELS = 7  # the indices of the three channels to read
    WRAP = 10  # for u and for v
    IS_NEAREST = 12  # nearest-neighbour filtering, in place of bilinear
    UV_SET = 13
    # For an image, 2x3 floats, column-major, from UVs to image coordinates with v down. For noise,
    # three scales and three offsets.
    MATRIX = 14
    VALUE_OFFSET = 20  # three floats: the result is offset + scale * texel
    VALUE_SCALE = 23
    NORMAL_ROTATION = 26  # 2x2 floats, row-major: the effect of `MATRIX` on a normal's x and y
    SIZE = 30


class Encoding:
    """Values of `TextureBinding.ENCODING`.

    For 8-bit images the value is also the offset in `texels` of a 256-float decoding table.
    """

    LINEAR_BYTES = 0
    SRGB_BYTES = 256
    FLOATS = -1
    NOISE = -2


class Wrap:
    """Values of `TextureBinding.WRAP`."""

    REPEAT = 0
    CLAMP = 1
    MIRROR = 2
