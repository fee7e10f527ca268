"""The consoles, option types and option parsers that the commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

import taichi_pt as pt
from taichi_pt.image.tonemap import TONEMAPS
from taichi_pt.util.validation import validate_choice, validate_integer

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
SCENE_NAMES = ", ".join(pt.scenes.BY_NAME)

Source = Annotated[str, typer.Argument(help=f"A mesh file, or a built-in scene: {SCENE_NAMES}.")]
Size = Annotated[str, typer.Option(metavar="WxH")]
Backend = Annotated[str, typer.Option(help="auto, cuda, vulkan, metal or cpu.")]
Device = Annotated[int | None, typer.Option(help="A device index from `taichi-pt info`.")]
Up = Annotated[
    str | None, typer.Option(help="y or z. Default: the file format's convention, or y.")
]
AssetRoot = Annotated[
    Path | None,
    typer.Option(help="A directory that the model may read files from, besides its own."),
]
Environment = Annotated[
    Path | None,
    typer.Option(help="A latitude-longitude environment map that replaces the studio lighting."),
]
Exposure = Annotated[float, typer.Option(help="In stops.")]
Tonemap = Annotated[str, typer.Option(help=", ".join(TONEMAPS))]
Bunny = Annotated[
    Path | None, typer.Option(help="The bunny's mesh file, instead of downloading it.")
]


def load_scene(
    source: str,
    up: str | None,
    asset_root: Path | None,
    bunny: Path | None,
    environment_path: Path | None,
) -> pt.Scene:
    """Return the built-in scene named `source`, or else load the file at that path."""
    if source in pt.scenes.BY_NAME:
        validate_choice("--up of a built-in scene", up or "y", ["y"])
        scene = pt.scenes.bunny(bunny) if source == "bunny" else pt.scenes.BY_NAME[source]()
    else:
        scene = pt.load(validate_source(source), up, asset_root=asset_root)
    if environment_path is not None:
        scene.environment = pt.Environment(environment_path, 2**-scene.exposure)
    return scene


def validate_source(source: str) -> str:
    if source not in pt.scenes.BY_NAME and not Path(source).expanduser().exists():
        raise FileNotFoundError(f"{source} is neither a file nor a built-in scene ({SCENE_NAMES})")
    return source


def parse_size(text: str) -> tuple[int, int]:
    try:
        width, height = map(int, text.lower().replace("×", "x").split("x"))
    except ValueError:
        raise ValueError(f"--size must look like 800x600, got {text!r}") from None
    validate_integer("--size's width", width, 1)
    validate_integer("--size's height", height, 1)
    return width, height


def parse_numbers(option: str, text: str | None, number_type: type) -> Any:
    """Parse "A" as a number, "A,B" as a tuple, and None as None. Errors name `option`."""
    try:
        values = () if text is None else tuple(map(number_type, text.split(",")))
    except ValueError:
        expected = "an integer" if number_type is int else "a number"
        raise ValueError(
            f"{option} must be {expected}, or two separated by a comma; got {text!r}"
        ) from None
    return values[0] if len(values) == 1 else values or None
