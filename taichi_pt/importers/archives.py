"""Zip archive access that never decompresses a member past its declared size."""

import posixpath
from typing import BinaryIO
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from taichi_pt.importers.images import ImageCache, LazyImage
from taichi_pt.importers.limits import check_compression_ratio, check_limit
from taichi_pt.importers.paths import (
    get_path_variants,
    get_search_paths,
    is_absolute_path,
    normalize_filename,
)

ZIP_SIGNATURE = b"PK"


class Archive:
    """A zip archive. The constructor validates the declared sizes of all members."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            self._zip_file = ZipFile(file)
        except BadZipFile:
            raise ValueError("the file is truncated, or is not a zip archive") from None
        members = self._zip_file.infolist()
        check_limit("decompressed bytes", sum(member.file_size for member in members))
        for member in members:
            name = member.filename
            # The other methods have no bound on their compression ratio.
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise ValueError(
                    f"archive member {name} uses compression method {member.compress_type}; "
                    "expected stored or deflate"
                )
            check_compression_ratio(f"bytes of {name}", member.file_size, member.compress_size)
        self.member_names = self._zip_file.namelist()
        self._names_by_path = {_normalize_path(name): name for name in self.member_names}
        self._names_by_casefolded_path = {
            normalize_filename(_normalize_path(name)): name for name in self.member_names
        }

    def find_member(self, reference: str, referrer: str = "") -> str | None:
        """Return the name of the member that `reference` resolves to, or None.

        A relative `reference` starts from the directory of the member `referrer`.
        """
        directory = posixpath.dirname(_normalize_path(referrer))
        for variant in get_path_variants(reference):
            for components in get_search_paths(variant):
                for base in ("", directory) if is_absolute_path(variant) else (directory,):
                    path = _normalize_path(posixpath.join(base, *components))
                    if name := self._names_by_path.get(path):
                        return name
                    if name := self._names_by_casefolded_path.get(normalize_filename(path)):
                        return name
        return None

    def read_member(self, reference: str) -> bytes:
        name = self.find_member(reference)
        if name is None:
            raise ValueError(f"{reference} is missing from the archive")
        member = self._zip_file.getinfo(name)
        with self._zip_file.open(member) as file:
            # Without a size argument, `read` decompresses past the declared size.
            return file.read(member.file_size)

    def open_image(self, image_cache: ImageCache, reference: str, referrer: str = "") -> LazyImage:
        name = self.find_member(reference, referrer)
        if name is None:
            return image_cache.create_unavailable_image(reference, "is missing from the archive")
        return image_cache.open_image(name, name, lambda: self.read_member(name))


def _normalize_path(name: str) -> str:
    return posixpath.normpath(unquote(name).replace("\\", "/")).strip("/")
