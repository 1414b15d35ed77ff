"""Output helpers: JSON, aligned tables and notes on standard error."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from poe_cvx.data.dataset import Dataset

EXIT_UNCERTIFIED = 3  # a solve stopped before its gap reached the tolerance


def print_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(_replace_nonfinite(result)))


def _replace_nonfinite(value: Any) -> Any:
    """Replace inf and nan, which JSON cannot represent, with None, recursively."""
    if isinstance(value, dict):
        return {key: _replace_nonfinite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_nonfinite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def sanitize_text(text: str) -> str:
    """Replace newlines and control characters with spaces, so that user text cannot emit terminal escapes."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_table(rows: Iterable[Sequence[str]], align: str) -> None:
    """Print aligned columns. `align` has a < or a > per column, and its last character applies to any others."""
    cells = [[sanitize_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    alignments = align.ljust(len(widths), align[-1])
    for row in cells:
        columns = zip(row, alignments, widths, strict=False)
        line = "  ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in columns)
        click.echo(f"  {line}".rstrip())


def write_or_print_table(output_path: Path | None, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table to `output_path` in the format of its suffix, or print it as CSV if the path is None."""
    from poe_cvx.files.csv_writer import write_rows
    from poe_cvx.files.table_writer import write_table

    if output_path:
        write_table(output_path, header, rows)
    else:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        write_rows(sys.stdout, header, rows)


def print_paragraph(text: str) -> None:
    click.echo(f"\n{text}")


def print_note(text: str) -> None:
    """Print a diagnostic line to standard error."""
    click.echo(text, err=True)


def print_image_hint(dataset: "Dataset", has_explicit_kernels: bool) -> None:
    if not has_explicit_kernels and (count := len(dataset.sources.find_images())):
        print_note(
            f"{count:,} items have pictures. To learn from them through a pretrained encoder, use --kernels image."
        )


def print_synthetic_note(synthetic: bool) -> None:
    if synthetic:
        print_note("This is the built-in demo: synthetic data about invented artists. Use --data DIR for your own.")


def format_comparison(names: Sequence[str]) -> str:
    """Format the item names (a, b, c, d) of a comparison as a sentence."""
    a, b, c, d = names
    return f"{a} is more like {b} than like {d}" if a == c else f"{a} and {b} are more alike than {c} and {d}"
