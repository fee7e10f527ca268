"""Parser of MTL files, the material libraries of Wavefront OBJ."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from taichi_pt.importers.assets import AssetResolver
from taichi_pt.importers.bump import NormalMapCache
from taichi_pt.importers.images import LazyImage
from taichi_pt.importers.number_parsing import NUMBER_PATTERN
from taichi_pt.importers.phong_conversion import (
    NORMAL_MAP_KEYWORDS,
    TEXTURE_KEYWORDS,
    convert_phong_material,
)
from taichi_pt.importers.text import decode_text, normalize_text
from taichi_pt.scene.materials import Material
from taichi_pt.scene.texture import Texture

_MAX_LINE_LENGTH = 16_384  # bounds the quadratic cost of the lookaheads in `_strip_comment`
_TEXTURE_OPTION_PATTERN = re.compile(
    rf"(?:^| )-(?:(o|s|t|mm|bm|boost|texres)((?: +{NUMBER_PATTERN}(?= |$)){{1,3}})"
    r"|(blendu|blendv|cc|clamp|imfchan|type|colorspace) +(\S+))"
)
_KEYWORD_ALIASES = {
    "map_bump": "bump",
    "map_disp": "disp",
    "map_kn": "norm",
    "map_norm": "norm",
    "map_opacity": "map_d",
    "refl": "map_refl",
}
_IMFCHAN_CHANNELS = {"r": "r", "g": "g", "b": "b", "m": "a"}
_XYZ_TO_RGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)


class _MaterialDefinition(NamedTuple):
    library_path: Path
    is_from_blender: bool
    statements: dict[str, str]  # arguments by lower-case keyword


class MaterialLibrary:
    """The definitions in all files that `mtllib_lines` name, converted only on request."""

    def __init__(self, mtllib_lines: list[str], assets: AssetResolver) -> None:
        self._assets = assets
        self._normal_maps = NormalMapCache()
        self._definitions: dict[str, _MaterialDefinition] = {}
        warning_count = len(assets.warnings)
        for line in dict.fromkeys(mtllib_lines):
            for filename in self._split_filenames(_strip_comment(line)):
                self._read_file(filename)
        self._is_complete = bool(mtllib_lines) and len(assets.warnings) == warning_count

    def build_materials(self, names: Iterable[str]) -> dict[str, Material]:
        """Convert those of `names` that are defined. Equal definitions share one material."""
        keys, definitions = {}, {}
        for name in names:
            definition = self._definitions.get(name) or self._definitions.get(_strip_comment(name))
            if definition:
                keys[name] = definition.library_path, *sorted(definition.statements.items())
                definitions[keys[name]] = definition
            elif self._is_complete and name != "(null)":  # Blender writes this for no material
                self._assets.add_warning(f"material {name} is not defined in any material library")
        images = {key: self._open_images(definition) for key, definition in definitions.items()}
        materials = {
            key: self._build_material(definition, images[key])
            for key, definition in definitions.items()
        }
        return {name: materials[key] for name, key in keys.items()}

    def _open_images(self, definition: _MaterialDefinition) -> dict[str, LazyImage]:
        images = {}
        for keyword in _get_texture_keywords(definition):
            filename = _TEXTURE_OPTION_PATTERN.sub("", definition.statements[keyword])
            filename = filename.strip().strip('"')
            images[keyword] = self._assets.open_image(filename, definition.library_path)
        return images

    def _build_material(
        self, definition: _MaterialDefinition, images: dict[str, LazyImage]
    ) -> Material:
        statements = definition.statements
        textures = {
            keyword: image.texture
            and self._apply_texture_options(keyword, statements[keyword], image.texture)
            for keyword, image in images.items()
        }
        values = parse_statement_values(statements)
        return convert_phong_material(values, textures, definition.is_from_blender)

    def _split_filenames(self, line: str) -> list[str]:
        """Split an `mtllib` line, in which a space may separate two names or belong to one."""
        try:
            self._assets.resolve_path(line)
        except ValueError:
            names = re.findall(r'"[^"]+"|\S.*?\.mtl(?= |$)|\S.*', line, re.IGNORECASE)
            return [name.strip('"') for name in names]
        return [line]

    def _read_file(self, filename: str) -> None:
        try:
            path = self._assets.resolve_path(filename)
        except ValueError as error:
            self._assets.add_warning(f"material library {filename} {error}")
            return
        try:
            text = decode_text(normalize_text(path.read_bytes()))
        except (OSError, ValueError) as error:
            self._assets.add_warning(f"material library {filename} cannot be read: {error}")
            return
        is_from_blender = bool(re.match(r"\s*#.*Blender", text))
        statements: dict[str, str] = {}
        for line in text.split("\n"):
            keyword, _, arguments = line.strip().partition(" ")
            keyword = keyword.lower()
            if keyword == "newmtl":
                statements = {}
                definition = _MaterialDefinition(path, is_from_blender, statements)
                self._definitions[arguments.strip()] = definition
                self._definitions.setdefault(_strip_comment(arguments), definition)
            elif not keyword.startswith("#") and _strip_comment(" " + arguments):
                statements[_KEYWORD_ALIASES.get(keyword, keyword)] = _strip_comment(arguments)
        if "newmtl" not in text.lower() and not is_from_blender:
            self._assets.add_warning(f"material library {filename} has no materials")

    def _apply_texture_options(self, keyword: str, statement: str, image: Texture) -> Texture:
        options = {
            match[1] or match[3]: (match[2] or match[4]).split()
            for match in _TEXTURE_OPTION_PATTERN.finditer(statement)
        }

        def get_pair(option: str, default: tuple[float, float]) -> tuple[float, float]:
            values = [float(token) for token in options.get(option, [])]
            first, second, *_ = *values, *default[len(values) :]
            return first, second

        settings: dict[str, Any] = {
            "scale": get_pair("s", (1, 1)),
            "offset": get_pair("o", (0, 0)),
            "wrap": "clamp" if options.get("clamp") == ["on"] else "repeat",
        }
        channel = _IMFCHAN_CHANNELS.get(options.get("imfchan", [""])[0])
        base, gain = get_pair("mm", (0, 1))
        if keyword in NORMAL_MAP_KEYWORDS:
            if keyword != "norm":
                image = self._normal_maps.get_normal_map(image, channel)
            return Texture(image, strength=get_pair("bm", (1, 1))[0] * gain, **settings)
        low, high = np.clip([base, base + gain], 0, None if keyword == "map_ke" else 1).tolist()
        return Texture(image, colors=(low, high), channel=channel, **settings)


def parse_statement_values(statements: dict[str, str]) -> dict[str, list[float]]:
    """Return the numeric arguments of each statement that has any. Decimal commas are accepted."""
    values = {}
    for keyword, statement in statements.items():
        tokens = [token.rstrip(",").replace(",", ".") for token in statement.split()]
        if numbers := [float(token) for token in tokens if re.fullmatch(NUMBER_PATTERN, token)]:
            if tokens[0] == "xyz":
                numbers = (_XYZ_TO_RGB @ np.resize(numbers, 3)).tolist()
            if tokens[0] != "spectral":
                values[keyword] = numbers
    return values


def _get_texture_keywords(definition: _MaterialDefinition) -> list[str]:
    """Return the supported texture statements of `definition`, with at most one normal map."""
    # Blender writes its metallic map as `map_refl`, which otherwise is an environment map.
    supported = [*TEXTURE_KEYWORDS, *["map_refl"] * definition.is_from_blender]
    normal_maps = [keyword for keyword in NORMAL_MAP_KEYWORDS if keyword in definition.statements]
    return [keyword for keyword in supported if keyword in definition.statements] + normal_maps[:1]


def _strip_comment(line: str) -> str:
    """Remove a trailing comment, but keep a `#` in a name such as `wood#2.png` or `Map #2.png`."""
    pattern = r"(\s#(?!\d.*\.[A-Za-z])|(?<=\d)#(?!\S*\.[A-Za-z])).*"
    return re.sub(pattern, "", line[:_MAX_LINE_LENGTH]).strip()
