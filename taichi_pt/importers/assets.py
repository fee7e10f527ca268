"""Resolution of the files that a model references, confined to the permitted directories."""

import os
from collections.abc import Iterator
from pathlib import Path

from taichi_pt.importers.images import ImageCache, LazyImage
from taichi_pt.importers.paths import (
    get_path_variants,
    get_search_paths,
    is_absolute_path,
    normalize_filename,
)


class AssetResolver:
    """Resolves one model's file references, and collects the warnings of its import.

    Only files in the directory of `model_path` or in `asset_root` are accessible.
    """

    def __init__(self, model_path: Path, asset_root: str | os.PathLike[str] | None = None) -> None:
        self.model_path = model_path
        self.warnings: list[str] = []
        self._roots = [_resolve_symlinks(model_path.parent)]
        if asset_root is not None:
            self._roots.append(_resolve_symlinks(Path(asset_root).expanduser()))
            if not self._roots[1].is_dir():
                raise ValueError(f"asset_root must be a directory, got {asset_root}")
        self.image_cache = ImageCache(self.add_warning)

    def add_warning(self, message: str) -> None:
        self.warnings.append(message)

    def resolve_path(self, reference: str, referrer: Path | None = None) -> Path:
        """Return the file that `reference` names.

        A relative `reference` is tried in the directory of `referrer`, then in the model's.
        On failure, raise a ValueError whose message the caller appends to the file's name.
        """
        directories = [*([referrer.parent] if referrer else []), self._roots[0]]
        is_outside_roots = False
        for base, components in self._iter_candidates(reference, directories):
            path = _resolve_symlinks(self._join_ignoring_case(base, components))
            if not self._is_permitted(path):
                is_outside_roots = True
            elif os.path.isfile(path):
                return path
        if not is_outside_roots:
            raise ValueError("is missing")
        if len(self._roots) > 1:
            raise ValueError(f"is outside the model's directory and asset_root={self._roots[1]}")
        raise ValueError(
            "is outside the model's directory; set asset_root to a directory that contains it"
        )

    def open_image(self, reference: str, referrer: Path | None = None) -> LazyImage:
        try:
            path = self.resolve_path(reference, referrer)
        except ValueError as error:
            return self.image_cache.create_unavailable_image(reference, str(error))
        return self.image_cache.open_image(path, reference, lambda: path)

    def _iter_candidates(
        self, reference: str, directories: list[Path]
    ) -> Iterator[tuple[Path, list[str]]]:
        """Yield (base directory, path components) in search order."""
        for variant in get_path_variants(reference):
            if os.path.isabs(variant):
                yield Path(variant), []
            bases = directories + self._roots[1:] if is_absolute_path(variant) else directories
            for components in get_search_paths(variant):
                yield from ((base, components) for base in bases)

    def _join_ignoring_case(self, path: Path, components: list[str]) -> Path:
        """Append `components`, matching case-insensitively where no exact match exists."""
        for index, component in enumerate(components):
            if not os.path.isdir(path):
                return path.joinpath(*components[index:])
            if not os.path.lexists(path / component) and self._is_permitted(
                _resolve_symlinks(path)
            ):
                entries = sorted(os.listdir(path), reverse=True)
                names = {normalize_filename(name): name for name in entries}
                component = names.get(normalize_filename(component), component)
            path = path / component
        return path

    def _is_permitted(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._roots)


def _resolve_symlinks(path: Path) -> Path:
    return Path(os.path.realpath(path))
