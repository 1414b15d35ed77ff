"""A learned model: the map g(x) = (N^p K_x^p) for training and new items, and its certificate."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.principal_axes import PrincipalAxes
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.items import Items
from poe_cvx.data.sources import Sources
from poe_cvx.data.survey import Survey
from poe_cvx.files.directories import check_directory, find_file
from poe_cvx.kernels.fitted import FittedKernel, SourceSummaries, get_top_tags
from poe_cvx.model.calibration import Calibrator, select_calibration_parts
from poe_cvx.model.catalogue import Catalogue, truncate_axes
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.file import ModelState, is_certified_model, read_model, write_model
from poe_cvx.model.fitting import Fit, PreparedProblem
from poe_cvx.model.mapping import LearnedMap
from poe_cvx.model.probability import Calibration
from poe_cvx.program.comparisons import Comparisons

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers


class Model(ModelState):
    """The result of `learn`. It embeds new items, and is saved as one file.

    Attributes
    ----------
    items : Items
    settings : Settings
        With every default resolved.
    problem : Problem
        The program that was solved.
    solution : Solution
        Its factors, multipliers and certificate.
    ensemble : Ensemble
        The fitted kernels, with their scales and priors.
    rotations : mapping of str to ndarray
        For each kernel, the orthogonal matrix that orients its axes.
    diameter : float or None
        The diameter of the partial order, if the problem needs it.
    top_tags : tuple of str
    synthetic : bool
        Whether the data is synthetic.
    keep_columns : tuple of str
        The columns of items.csv to save.
    inherited_columns : tuple of str
        The columns that a file of format 1 or 2 stored unasked. They are saved, but are never a default colour.
    n_implied : int
        The number of trailing rows of the problem that are implied comparisons.
    catalogue : Catalogue or None
        Set if the problem has only some of the `items`.
    calibration_parts : tuple of CalibrationPart
        The held-out answers that calibrate the probabilities.
    source_rows : ndarray of int, or None
        For each observed row of the problem, the first row of its file that states it. None without a file.
    media : Sources or None
        The items' images and audio.
    """

    def __repr__(self) -> str:
        kernels = ", ".join(self.ensemble.parts)
        return f"<Model of {len(self.items):,} items from {kernels}: {self.solution.summary}>"

    @cached_property
    def embedding(self) -> Embedding:
        """All the model's items, with coordinates of shape (n_items, n_axes)."""
        training = self.training_embedding
        return self.catalogue.to_embedding(self.items, training, self.top_tags) if self.catalogue else training

    @cached_property
    def training_embedding(self) -> Embedding:
        """The problem's items, on every axis. It differs from `embedding` only for a catalogue."""
        embedding = self.map.embed_training_items(self.prepared.items, self.prepared.is_compared)
        return embedding if self.catalogue else replace(embedding, top_tags=self.top_tags)

    @cached_property
    def principal_axes(self) -> PrincipalAxes:
        """The principal axes of `embedding`, for `Embedding.project`."""
        return self.embedding.compute_principal_axes()

    @property
    def training_indices(self) -> IntArray:
        """The indices in `items` of the problem's items."""
        return self.catalogue.training_indices if self.catalogue else np.arange(len(self.items))

    @cached_property
    def prepared(self) -> PreparedProblem:
        """The problem with its settings and kernels."""
        items = self.items.select_items(self.training_indices.tolist()) if self.catalogue else self.items
        return PreparedProblem(self.problem, self.settings, self.ensemble, items, self.diameter, self.n_implied)

    @property
    def answers(self) -> Comparisons:
        """The problem's observed rows, with indices into `items`. If all margins are 0, they are returned as 1."""
        answers = self.prepared.answers
        return replace(answers, pairs=self.training_indices[answers.pairs])

    @property
    def kernels(self) -> tuple[FittedKernel, ...]:
        """One fitted kernel for each source. `ensemble` holds their scales and joins."""
        return self.ensemble.sources

    @cached_property
    def map(self) -> LearnedMap:
        """The map from source vectors to coordinates."""
        return LearnedMap(self.ensemble, self.solution.factors, self.rotations)

    @property
    def ranks(self) -> dict[str, int]:
        """The rank of each kernel's W, by kernel name."""
        return dict(zip(self.ensemble.parts, map(len, self.solution.factors), strict=False))

    @property
    def calibration(self) -> Calibration:
        """The map from distance differences to probabilities. The first use runs up to five low-accuracy solves."""
        return self._calibrator.for_compared_items

    @cached_property
    def _calibrator(self) -> Calibrator:
        parts = self.calibration_parts
        if not parts:
            message = "the model's file does not say which answers belong together, so its probabilities are rough"
            warnings.warn(f"{message}; solve again to calibrate them fully", DataWarning, stacklevel=3)
            parts = select_calibration_parts(
                Survey.from_comparisons(self.prepared.observed_comparisons), self.prepared.items.ids
            )
        return Calibrator(Fit(self.prepared, self.solution), parts)

    def predict_probabilities(self, survey: Survey, embedding: Embedding | None = None) -> FloatArray:
        """Return the probability that a new judge agrees with each comparison.

        A comparison with an item that the model has no answer about is calibrated on held-out items.

        Parameters
        ----------
        survey : Survey
        embedding : Embedding, optional
            The items that `survey` indexes; by default, the model's.

        Returns
        -------
        ndarray of shape (n_comparisons,)
        """
        return self._calibrator.predict_probabilities(survey, embedding or self.embedding)

    def place(
        self,
        sources: Sources,
        items: Items | None = None,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> Embedding:
        """Embed new items, from whichever of the model's sources they have.

        Parameters
        ----------
        sources : Sources
        items : Items, optional
            The items' names; by default, their ids.
        workers : Workers, optional
        progress : callable, optional
            For the audio and encoded kernels. `progress` is called with (label, done, total).

        Returns
        -------
        Embedding
            With coordinates of shape (len(sources.ids), n_axes), on the axes of `embedding`.

        Raises
        ------
        InputError
            If a source does not match the one that the model was fitted on.
        """
        summaries = [
            SourceSummaries(kernel.kind, kernel.builder, kernel.builder.summarize_items(sources, workers, progress))
            for kernel in self.kernels
        ]
        embedding = self.map.embed_new_items(items or Items.from_ids(sources.ids), summaries)
        embedding = replace(embedding, media=sources.select_media())
        return (
            truncate_axes(embedding, self.catalogue.columns, self.training_embedding) if self.catalogue else embedding
        )

    def place_folder(
        self, folder: str | Path, workers: "Workers | None" = None, progress: ProgressCallback | None = None
    ) -> Embedding:
        """Embed the items of a data directory: those in its items.csv, or else all that its files describe.

        Parameters
        ----------
        folder : str or Path
        workers : Workers, optional
        progress : callable, optional
            As for `place`.

        Returns
        -------
        Embedding
            With coordinates of shape (n_new_items, n_axes).

        Raises
        ------
        InputError
            If the directory describes no item, or the model has no features.
        """
        directory = check_directory(folder)
        items_path = find_file(directory, "items.csv")
        items = Items.from_file(items_path) if items_path else self._find_described_items(directory)
        return self.place(Sources(items.ids, directory), items, workers, progress)

    def place_one(
        self,
        name: str = "",
        *,
        tags: Mapping[str, float] | Iterable[str] = (),
        text: str = "",
        songs: Sequence[str | Path] = (),
        image: str | Path | None = None,
    ) -> Embedding:
        """Embed one new item.

        Parameters
        ----------
        name : str
            Its label, which the kernel name:encoded also reads.
        tags : mapping of str to float, or iterable of str
        text : str
            Its biography.
        songs : sequence of str or Path
            Its audio files.
        image : str or Path, optional

        Returns
        -------
        Embedding
            With coordinates of shape (1, n_axes), so the item's index is 0.
        """
        label = name or "new item"
        item_id = f" {label}"  # stored ids are stripped, so this cannot collide with one
        tags = tags if isinstance(tags, Mapping | str) else list(tags)  # two kernels may iterate over them
        values = {"items": name, "tags": tags, "bios": text, "songs": songs, "images": image}
        sources = Sources([item_id], None, **{source: {item_id: value} for source, value in values.items() if value})
        # Without imputation a missing source is at the mean, whose neighbours are the central items.
        embedding = self.place(sources, Items((item_id,), (label,)))
        return replace(embedding, ignore_missing_kernels=not self.settings.impute)

    def with_catalogue(self, items: Items, summaries: Sequence[SourceSummaries], training_indices: IntArray) -> "Model":
        """Return the model with all of `items` embedded.

        Parameters
        ----------
        items : Items
        summaries : sequence of SourceSummaries
            Each source's summaries of `items`.
        training_indices : ndarray of shape (n_training_items,)
            The indices in `items` of the problem's items.
        """

        def embed_batch(indices: range) -> Embedding:
            return self.map.embed_new_items(
                items.select_items(indices), [source.select_items(indices) for source in summaries]
            )

        catalogue = Catalogue.from_batches(training_indices, self.embedding, embed_batch, len(items))
        return replace(self, items=items, top_tags=get_top_tags(summaries, len(items)), catalogue=catalogue)

    def compute_map_errors(self) -> dict[str, float | None]:
        """Return, by kernel, the largest error of the out-of-sample map on the training items.

        It is relative to the largest coordinate, and None if the model stores nothing to recompute it from.
        """
        errors: dict[str, float | None] = dict.fromkeys(kernel.name for kernel in self.kernels)
        items, expected = self.training_embedding.items, self.training_embedding.coordinates
        scale = np.abs(expected).max(initial=0) or 1.0
        for kernel in self.kernels:
            try:
                if recomputed := kernel.recompute_training_vectors(items.ids):
                    indices, vectors = recomputed
                    source_vectors = {
                        source: (
                            vectors if source is kernel else source.training_vectors[indices],
                            source.has_source[indices],
                        )
                        for source in self.kernels
                    }
                    actual = self.map.embed_vectors(items.select_items(indices), source_vectors).coordinates
                    errors[kernel.name] = float(np.abs(actual - expected[indices]).max(initial=0) / scale)
            except (ValueError, LookupError):  # the stored arrays have inconsistent shapes
                errors[kernel.name] = np.inf
        for name, rotation in self.rotations.items():  # a non-orthogonal matrix would change the certified distances
            if not np.allclose(rotation.T @ rotation, np.eye(len(rotation)), rtol=0, atol=1e-9):
                errors[name] = np.inf
        if self.catalogue:
            residuals = self.catalogue.coordinates[self.training_indices] - expected[:, self.catalogue.columns]
            errors["the catalogue"] = float(np.abs(residuals).max(initial=0) / scale)
        return errors

    def with_media(self, folder: str | Path | None) -> "Model":
        """Return the model with its pictures and sounds in another location.

        Parameters
        ----------
        folder : str, Path or None
            The data directory, or None for no media.

        Raises
        ------
        InputError
            If the directory has no picture or sound of the model's items.
        """
        media = Sources(self.items.ids, check_directory(folder)).select_media() if folder else None
        if folder and not media:
            raise InputError(f"{folder} has no picture or sound of the model's items; name the data directory")
        return replace(self, media=media)

    def with_items_file(self, path: str | Path) -> "Model":
        """Return the model with its items.csv in another location. Maps read the columns that it omits from there.

        Parameters
        ----------
        path : str or Path
        """
        return replace(self, items=replace(self.items, path=Path(path).absolute()))

    def save(self, path: str | Path) -> Path:
        """Write the model atomically, as one zip file of JSON and arrays.

        Parameters
        ----------
        path : str or Path

        Returns
        -------
        Path
            The file written. An unfinished solve never replaces a certified model: if m.poe is one, this is
            m.unfinished.poe.

        Warns
        -----
        DataWarning
            If the file written is not `path`.
        """
        output_path = Path(path)
        while not self.solution.is_finished and is_certified_model(output_path):
            output_path = output_path.with_suffix(f".unfinished{output_path.suffix}")
        write_model(self, output_path)
        if output_path != Path(path):
            message = f"{path} holds a certified model, which is kept; the unfinished one is in {output_path}"
            warnings.warn(message, DataWarning, stacklevel=2)
        return output_path

    @staticmethod
    def load(path: str | Path) -> "Model":
        """Read a model file of any released format. Loading runs no code.

        Parameters
        ----------
        path : str or Path

        Raises
        ------
        InputError
            If the file is not a model, is corrupt, or has a newer format.
        """
        return Model(**vars(read_model(path)))

    def _find_described_items(self, directory: Path) -> Items:
        sources = list(dict.fromkeys(filter(None, (kernel.builder.source for kernel in self.kernels))))
        if not sources:
            raise InputError("a model without features cannot embed new items; solve with features")
        ids = dict.fromkeys(item_id for source in sources for item_id in Sources((), directory).read_source_ids(source))
        if not ids:
            files = " or ".join(f"{source}.csv" for source in sources)
            raise InputError(f"{directory} describes no item to this model; put rows in {files}")
        return Items.from_ids(ids)
