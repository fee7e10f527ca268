"""Interpretation of the file paths that a model contains."""

import re
import unicodedata
from urllib.parse import unquote

_ABSOLUTE_PATH_PATTERN = re.compile(r"/|[a-z]:|[a-z]+://", re.IGNORECASE)
_MAX_SUFFIX_COMPONENTS = 32


def get_path_variants(reference: str) -> list[str]:
    """Return `reference` verbatim and percent-decoded, with forward slashes and no `file:`."""
    return [
        re.sub(r"^file:(//)?", "", variant.replace("\\", "/"), flags=re.IGNORECASE)
        for variant in dict.fromkeys([reference, unquote(reference)])
    ]


def is_absolute_path(path: str) -> bool:
    """Return whether `path` is absolute on any platform, or is a URL."""
    return bool(_ABSOLUTE_PATH_PATTERN.match(path))


def get_search_paths(path: str) -> list[list[str]]:
    """Return the relative paths to try for `path`, each as a list of components.

    An absolute `path` refers to the author's machine, so its suffixes are tried, longest first.
    """
    components = [component for component in path.split("/") if component not in ("", ".")]
    if not is_absolute_path(path):
        return [components]
    suffixes = (components[start:] for start in range(len(components))[-_MAX_SUFFIX_COMPONENTS:])
    return [suffix for suffix in suffixes if ".." not in suffix and ":" not in suffix[0]]


def normalize_filename(name: str) -> str:
    """Return a comparison key that ignores case and Unicode normalisation form, as macOS does."""
    return unicodedata.normalize("NFD", name).casefold()
