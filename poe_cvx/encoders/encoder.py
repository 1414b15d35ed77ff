"""Batch encoding of texts, images or sounds. Each vector is cached on disk as soon as it is computed."""

import hashlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.choices import DEFAULT_ENCODERS
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.encoders.checkpoints import Checkpoint, check_installed
from poe_cvx.files.cache import get_cache_directory, load_or_compute
from poe_cvx.files.validation import validate_float_array, validate_strings

ENCODING_VERSION = 2  # part of every cache key: increment it when the output of networks.py changes
EncoderInput = str | Path  # a text, or the path of an image or audio file


class _UnusableFileError(Exception):
    """An error caused by one input file, not by the encoder."""


@dataclass(frozen=True)
class Encoder:
    """One revision of a pretrained model. Its weights are loaded only on a cache miss.

    Attributes
    ----------
    medium : {"text", "image", "sound"}
        The type of input.
    checkpoint : Checkpoint
        The model's name and revision.
    """

    medium: str
    checkpoint: Checkpoint

    @classmethod
    def named(cls, medium: str, model: str | Path | None = None, *, download: bool = True) -> "Encoder":
        """Return the encoder with a given name.

        Parameters
        ----------
        medium : {"text", "image", "sound"}
            The type of input.
        model : str or pathlib.Path, optional
            A Hugging Face hub name or a local directory. By default, the standard model for `medium`.
        download : bool, default True
            Whether to download a hub model that is not on disk.

        Returns
        -------
        Encoder

        Raises
        ------
        InputError
            If the `encoders` extra is not installed, or the model is unavailable or lacks config.json or safetensors
            weights.
        """
        return cls(medium, Checkpoint.from_name(model or DEFAULT_ENCODERS[medium], download=download))

    def encode(
        self, contents: Iterable[EncoderInput], progress: ProgressCallback | None = None
    ) -> list[FloatArray | None]:
        """Encode each text or file as a unit vector.

        Parameters
        ----------
        contents : iterable of str or pathlib.Path
            Texts, or paths of image or audio files, according to `medium`.
        progress : callable, optional
            Called as ``progress(label, completed, total)`` after each distinct input.

        Returns
        -------
        list of (ndarray of shape (n_features,) or None)
            One entry per input; None for an unusable file.

        Raises
        ------
        InputError
            If every file is unusable, or the model cannot be loaded.

        Warns
        -----
        DataWarning
            For each unusable file.
        """
        contents = list(contents)
        unique_contents, vectors, error_messages = dict.fromkeys(contents), {}, []
        for completed_count, content in enumerate(unique_contents, 1):
            try:
                vectors[content] = self._load_vector(content)
            except _UnusableFileError as error:
                error_messages.append(str(error))
            if progress:
                progress(f"Encoding {self.medium}s", completed_count, len(unique_contents))
        if error_messages and not vectors:
            raise InputError(
                f"none of {len(error_messages):,} files can be used: {error_messages[0]}"
                if error_messages[1:]
                else error_messages[0]
            )
        for message in error_messages:
            warnings.warn(f"skipped a file: {message}", DataWarning, stacklevel=2)
        return list(map(vectors.get, contents))

    def encode_pooled(
        self, items: Sequence[Mapping[EncoderInput, float]], progress: ProgressCallback | None = None
    ) -> list[FloatArray | None]:
        """Encode each item as the normalised weighted mean of its inputs' vectors.

        Parameters
        ----------
        items : sequence of mapping
            For each item, the weight of each of its texts or files.
        progress : callable, optional
            As in `encode`, whose errors and warnings also apply.

        Returns
        -------
        list of (ndarray of shape (n_features,) or None)
            One unit vector per item; None for an item with no usable input.
        """
        contents = list(dict.fromkeys(content for item in items for content in item))
        vectors = dict(zip(contents, self.encode(contents, progress), strict=True))
        means: list[FloatArray | None] = []
        for item in items:
            weighted_vectors = [
                weight * vector for content, weight in item.items() if (vector := vectors[content]) is not None
            ]
            total = np.sum(weighted_vectors, axis=0)
            means.append(total / np.linalg.norm(total) if total.any() else None)
        return means

    def to_dict(self) -> dict[str, str]:
        """Return the checkpoint's name and revision, as stored in model and tagger files."""
        return {"name": self.checkpoint.name, "revision": self.checkpoint.revision}

    @classmethod
    def from_dict(cls, medium: str, state: dict[str, Any]) -> "Encoder":
        """Rebuild an encoder for `medium` from the result of `to_dict`.

        Parameters
        ----------
        medium : str
            As in `named`.
        state : dict
            The checkpoint's name and revision.
        """
        return cls(medium, Checkpoint(*validate_strings([state["name"], state["revision"]])))

    def _load_vector(self, content: EncoderInput) -> FloatArray:
        key = ("encoding", ENCODING_VERSION, self.medium, self.checkpoint.revision, self._compute_digest(content))
        return load_or_compute(
            get_cache_directory() / "encodings",
            key,
            lambda: {"vector": self._compute_vector(content)},
            lambda state: validate_float_array(state["vector"], None).astype(float),
        )

    def _compute_digest(self, content: EncoderInput) -> str:
        if self.medium == "text":
            return hashlib.sha256(str(content).encode(errors="replace")).hexdigest()
        if not Path(content).is_file():
            raise _UnusableFileError(f"{content}: no such file; check the path")
        try:
            with Path(content).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise _UnusableFileError(f"{content}: {error.strerror}") from error

    def _compute_vector(self, content: EncoderInput) -> FloatArray:
        check_installed()
        from poe_cvx.encoders.networks import load_network

        network = load_network(self.medium, self.checkpoint)
        try:
            decoded_input = network.read_input(content if self.medium == "text" else Path(content))
        except InputError as error:
            raise _UnusableFileError(error) from error
        return network.encode_input(decoded_input)
