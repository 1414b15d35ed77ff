"""The sources from which kernels are built: files in a data directory, or equivalent objects in memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data import media, numeric, text_sources
from poe_cvx.data.id_column import read_item_table
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.items import Items
from poe_cvx.files.directories import DirectoryListing, resolve_path
from poe_cvx.files.tables import Table, read_table
from poe_cvx.parallel import Workers


class SourceKind(NamedTuple):
    """The readers of one kind of source. Both return the same type, from which kernels are built."""

    from_file: Callable[[Path, ItemIndex], Any] | None
    from_memory: Callable[[Any, str, ItemIndex], Any] = lambda value, *_: value
    read_table: Callable[[Path], Table] = read_item_table
    id_column: str = "id"
    is_named: bool = False  # if true, there may be many sources of this kind, called "KIND/NAME"
    media_type: media.MediaType | None = None  # if there is no table, each item has a separate file of this type


def _read_song_table(path: Path) -> Table:
    return read_table(path, ["path", "artist"])


# To add a kind of source, add an entry here.
SOURCE_KINDS = {
    "items": SourceKind(lambda path, _: Items.from_file(path).names_by_id),
    "tags": SourceKind(text_sources.read_tags, text_sources.convert_tags, text_sources.read_tag_table),
    "bios": SourceKind(text_sources.read_bios, read_table=text_sources.read_bio_table),
    "listeners": SourceKind(
        text_sources.read_listeners, text_sources.convert_listeners, text_sources.read_listener_table
    ),
    "songs": SourceKind(
        lambda path, _: _read_song_table(path),
        read_table=_read_song_table,
        id_column="artist",
        media_type=media.AUDIO_MEDIA,
    ),
    "images": SourceKind(None, media_type=media.IMAGE_MEDIA),
    "features": SourceKind(numeric.read_numeric_file, numeric.convert_numeric_array, is_named=True),
    "kernels": SourceKind(numeric.read_numeric_file, numeric.convert_numeric_array, is_named=True),
}


class Sources(ItemIndex):
    """The data that describes a list of items, from files in a data directory or from keyword arguments.

    The directory is listed once, on first use. It is listed again only when a source that is being read is not in the
    listing, or one of its files no longer exists. File contents are not cached.

    Parameters
    ----------
    ids : sequence of str
        The item ids.
    data_directory : str or Path, optional
        The directory that contains the source files. A keyword argument overrides the file of the same name.
    **sources
        In-memory sources, by the following keywords.
    tags : mapping, optional
        For each id, a list of tags or a mapping from tag to count.
    bios : mapping, optional
        For each id, a text.
    listeners : mapping, optional
        For each id, a list of user names.
    songs : mapping, optional
        For each id, a list of audio files.
    images : mapping, optional
        For each id, one image file.
    items : mapping, optional
        For each id, a display name.
    features : mapping, optional
        For each name, an array of shape (len(ids), n_features).
    kernels : mapping, optional
        For each name, an array of shape (len(ids), n_training_items).

    Raises
    ------
    TypeError
        If a keyword is not a kind of source.

    Examples
    --------
    >>> Sources(["blur"], tags={"blur": ["britpop"]}).read_source("tags")
    {'blur': [('britpop', 1)]}
    """

    def __init__(self, ids: Sequence[str], data_directory: str | Path | None = None, **sources: Any) -> None:
        super().__init__(ids)
        if unknown_kinds := set(sources) - set(SOURCE_KINDS):
            raise TypeError(f"there is no source {unknown_kinds.pop()}; choose among {', '.join(SOURCE_KINDS)}")
        self.data_directory = Path(data_directory) if data_directory else None
        self.in_memory: dict[str, Any] = {}
        for kind, value in sources.items():
            if value is None:
                continue
            if SOURCE_KINDS[kind].is_named:
                self.in_memory |= {f"{kind}/{name}": matrix for name, matrix in value.items()}
            else:
                self.in_memory[kind] = value
        self._reset_listing()

    def read_source(self, source: str) -> Any:
        """Read a source into memory.

        Parameters
        ----------
        source : str
            A kind, such as "tags", or a kind and a name, such as "features/clip".

        Returns
        -------
        object or None
            A `NumericSource` for features and kernels, a `Table` for songs.csv, and otherwise a mapping keyed by item
            id. None if the source is absent.

        Raises
        ------
        InputError
            If the source is invalid.

        Warns
        -----
        DataWarning
            If ids in the file match no item, or columns are ignored.
        """
        kind = _get_source_kind(source)
        if source in self.in_memory:
            return kind.from_memory(self.in_memory[source], source.rpartition("/")[2], self)
        self._reset_listing_if_stale(source)
        if kind.from_file and (path := self.find_source_file(source)):
            return kind.from_file(path, self)
        files = {item: path for item, path in self._find_media_files(source).items() if item in self.index_by_id}
        return ({item: [path] for item, path in files.items()} if source == "songs" else files) or None

    def read_features(self, source: str, feature_headings: Sequence[str]) -> numeric.NumericSource | None:
        """Read a feature matrix for a fitted model.

        Parameters
        ----------
        source : str
            "features/NAME".
        feature_headings : sequence of str
            The columns that the model was fitted on. They are read even if they look like a row index.

        Returns
        -------
        NumericSource or None
            None if the source is absent.

        Raises
        ------
        InputError
            If the source is invalid.
        """
        if source in self.in_memory:
            return self.read_source(source)
        self._reset_listing_if_stale(source)
        path = self.find_source_file(source)
        return numeric.read_numeric_file(path, self, feature_headings) if path else None

    def select_media(self) -> "Sources | None":
        """Select the image and audio sources.

        Returns
        -------
        Sources or None
            Sources with an absolute data directory and no other in-memory data. None if there are no images or audio.
        """
        media_sources = {kind: self.in_memory.get(kind) for kind in ("images", "songs")}
        if not any(map(self.has_source, media_sources)):
            return None
        return Sources(self.ids, self.data_directory and self.data_directory.resolve(), **media_sources)

    def find_images(self) -> dict[str, Path]:
        """Find the image file of each item that has one.

        Returns
        -------
        dict of str to Path
        """
        return {
            item: Path(path) for item, path in (self.read_source("images") or {}).items() if item in self.index_by_id
        }

    def find_sounds(self) -> dict[str, Path]:
        """Find the audio file of each item that has one. For an item with several songs, it is the first.

        Returns
        -------
        dict of str to Path
        """
        songs = self.read_source("songs") or {}
        if isinstance(songs, Table):
            rows = zip(songs.get_text_column("artist", optional=True), songs.get_text_column("path"), strict=True)
            first_paths = dict(reversed(list(rows)))
            return {
                item: resolve_path(songs.path.parent, first_paths[item]) for item in self.ids if item in first_paths
            }
        return {item: Path(paths[0]) for item in self.ids if (paths := list(songs.get(item, ())))}

    def has_source(self, source: str) -> bool:
        """Test whether a source is in memory or in the directory listing.

        Parameters
        ----------
        source : str

        Returns
        -------
        bool
        """
        if source in self.in_memory or self.find_source_file(source) is not None:
            return True
        return any(item in self.index_by_id for item in self._find_media_files(source))

    def find_source_file(self, source: str) -> Path | None:
        """Find the table of a source in the directory listing.

        Parameters
        ----------
        source : str

        Returns
        -------
        Path or None
        """
        is_tabular = source not in SOURCE_KINDS or SOURCE_KINDS[source].from_file
        return self._listing.find_file(f"{source}.csv") if self._listing and is_tabular else None

    def list_names(self, kind: str) -> list[str]:
        """List the names of the feature matrices or of the precomputed kernels.

        Parameters
        ----------
        kind : {"features", "kernels"}

        Returns
        -------
        list of str
            The names in memory, followed by those in the directory listing.

        Raises
        ------
        InputError
            If the subdirectory contains a file of an unsupported format.
        """
        table_names = self._listing.list_table_names(kind) if self._listing else []
        return [*(source.partition("/")[2] for source in self.in_memory if source.startswith(f"{kind}/")), *table_names]

    def read_source_ids(self, source: str) -> Iterator[str]:
        """Read the ids that occur in the files of a source, whether or not they are in `ids`.

        Parameters
        ----------
        source : str

        Yields
        ------
        str
            An id, which may repeat.

        Raises
        ------
        InputError
            If the file is invalid.
        """
        self._reset_listing_if_stale(source)
        if not (path := self.find_source_file(source)):
            yield from self._find_media_files(source)
        elif (kind := _get_source_kind(source)).is_named:
            yield from numeric.read_numeric_ids(path)
        else:
            yield from filter(None, kind.read_table(path).get_text_column(kind.id_column, optional=True))

    def prepare_source(self, source: str, workers: Workers | None, progress: ProgressCallback | None) -> None:
        """Do nothing. This hook is called before a source is first read, so a subclass can create its files lazily.

        Parameters
        ----------
        source : str
        workers : Workers or None
            The workers that may be used to create the files.
        progress : callable or None
            Called with (label, completed_count, total_count).
        """

    def _reset_listing(self) -> None:
        self._listing = DirectoryListing(self.data_directory) if self.data_directory else None
        self._media_files: dict[str, dict[str, Path]] = {}

    def _reset_listing_if_stale(self, source: str) -> None:
        """Discard the listing if the files of `source` may have been created or removed since it was made."""
        path = self.find_source_file(source)
        paths = [path] if path else self._find_media_files(source).values()
        if not paths or not all(map(os.path.exists, paths)):
            self._reset_listing()

    def _find_media_files(self, source: str) -> dict[str, Path]:
        media_type = SOURCE_KINDS[source].media_type if source in SOURCE_KINDS else None
        if media_type is None or self.data_directory is None:
            return {}
        media_files = self._media_files  # another thread may reset the attribute
        if source not in media_files:
            media_files[source] = media_type.find_files(self.data_directory, self._listing, self.ids)
        return media_files[source]


def _get_source_kind(source: str) -> SourceKind:
    return SOURCE_KINDS[source.partition("/")[0]]
