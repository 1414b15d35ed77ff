import re
from pathlib import Path

import nbformat
import pytest
from audio.clips import write_collection
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"


def execute_notebook(name, working_directory, data_directory=None):
    """Return the notebook's printed text and its number of images."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit notebooks without their outputs"
    assert notebook.cells[0].source.startswith("DATA = None")
    if data_directory:
        notebook.cells[0].source += f"\nDATA = {str(data_directory)!r}"
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": working_directory}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text", "") for output in outputs)
    return text, sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.slow
def test_first_embedding_notebook_is_certified(tmp_path):
    text, image_count = execute_notebook("1-first-embedding", tmp_path)
    assert "certified: True" in text
    assert float(re.search(r"accuracy: ([\d.]+)%", text)[1]) > 70
    assert image_count == 1


@pytest.mark.slow
def test_first_embedding_notebook_needs_only_triplets(tmp_path, small, make_folder):
    text, _ = execute_notebook(
        "1-first-embedding", tmp_path, make_folder(triplets=(small / "triplets.csv").read_text())
    )
    assert "30 items, 600 comparisons, kernels: design" in text


@pytest.mark.slow
def test_two_solvers_notebook_agrees(tmp_path):
    text, image_count = execute_notebook("2-two-solvers", tmp_path)
    assert "feasible: True" in text
    assert 0 < float(re.search(r"relative gap: (\S+)", text)[1]) < 1e-2
    assert image_count == 1


@pytest.mark.parametrize("uses_own_data", [False, True], ids=["demo", "data directory"])
@pytest.mark.slow
def test_tagging_notebook_reviews_a_song(tmp_path, uses_own_data):
    text, image_count = execute_notebook("3-tagging-and-search", tmp_path, uses_own_data and write_collection(tmp_path))
    assert ("Like Canção 0 (23 songs)" in text) == uses_own_data
    assert re.search(r": This is an? .* song", text)
    assert image_count == 1
