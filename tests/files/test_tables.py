"""Reading tables in many dialects and formats, size limits, and CSV output."""

import csv
import io
import re
import unicodedata
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from poe_cvx import DataWarning, InputError, Settings, Study, load_data
from poe_cvx.common import limits, memory
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.files.tables import read_table

PLAIN_CSV = "id,tag,count\nbjörk,art pop,1.5\n001,NA,20\n"
DIALECTS = {
    "clean": PLAIN_CSV.encode(),
    "bom and crlf": PLAIN_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": PLAIN_CSV.replace("\n", "\r").encode(),
    "excel unicode text": PLAIN_CSV.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": PLAIN_CSV.replace(",", ";").replace(".", ",").encode(),
    "separator hint": ("sep=;\n" + PLAIN_CSV.replace(",", ";")).encode(),
    "decomposed": unicodedata.normalize("NFD", PLAIN_CSV).encode(),
    "title and empty rows": ("My tags, 2024\n\n" + PLAIN_CSV.replace("\n", "\n,,\n\n")).encode(),
    "code fence": f"```csv\n{PLAIN_CSV}```\n".encode(),
    "loose header": " Count ,notes,ID,Tag\n1.5,x,björk , art pop\n20,,001,NA".encode(),
    "write.table": '"id" "tag" "count"\n"1" "björk" "art pop" 1.5\n"2" "001" "NA" 20\n'.encode(),
    "quoted": '"id","tag","count",\n"björk","art pop","1.5",\n"001","NA","20",\n'.encode(),
}


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def write_then_read(content, required=("id",)):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, required)

    return write_then_read


@pytest.mark.parametrize("dialect", DIALECTS)
def test_csv_dialects_parse_identically(read_content, dialect):
    table = read_content(DIALECTS[dialect], ["id", "tag"])
    assert table.get_text_column("id") == ["björk", "001"]
    assert table.get_text_column("tag") == ["art pop", "NA"]
    assert table.parse_numeric_column("count").tolist() == [1.5, 20]


@pytest.fixture(params=[".tsv", ".csv.gz", ".xlsx", ".parquet"])
def table_path(request, tmp_path):
    """The same table in each file format, written by pandas or polars."""
    suffix = request.param
    path, columns = tmp_path / f"t{suffix}", {"id": ["björk", "001"], "year": [1997, 2001], "count": [1.5, None]}
    frame = pytest.importorskip("pandas").DataFrame(columns)
    if suffix == ".parquet":
        pytest.importorskip("polars").DataFrame(columns).write_parquet(path)
    elif suffix == ".xlsx":
        frame.to_excel(path, index=False, startrow=2)
    else:
        frame.to_csv(path, index=False, sep="\t")
    return path


def test_file_formats_parse_identically(table_path):
    table = read_table(table_path, ["id"])
    assert (table.get_text_column("id"), table.get_text_column("year")) == (["björk", "001"], ["1997", "2001"])
    assert table.parse_numeric_column("count", default=7).tolist() == [1.5, 7]
    row_number = 5 if table_path.suffix == ".xlsx" else 3
    with pytest.raises(InputError, match=f"row {row_number}: column 'count' is empty"):
        table.get_text_column("count")


def test_corrupt_table_file_is_rejected(table_path):
    table_path.write_bytes(table_path.read_bytes()[:-20] + b"\0")
    with pytest.raises(InputError, match=table_path.name):
        read_table(table_path, ["id"])


@pytest.mark.parametrize(
    ("cells", "values"),
    [(['"1,234.5"', "2"], [1234.5, 2]), (["1 234", "1e-3"], [1234, 0.001]), (['"0,5"', '"1,234"'], [0.5, 1.234])],
)
def test_decimal_mark_is_inferred_per_column(read_content, cells, values):
    assert (
        read_content("id,n\n" + "".join(f"a,{cell}\n" for cell in cells)).parse_numeric_column("n").tolist() == values
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,n\na,1\nb,"1,234"\n', "row 3: column 'n' is '1,234', which may be thousands or a decimal"),
        ("id,n\n\na,1,5\n", "row 3: 3 cells under 2 headings"),
        ("id,n\na,many\n", "row 2: column 'n' is 'many', not a finite number"),
        ("id,n\na,-1\n", "row 2: n is -1; it must be 0 or more"),
        ('id,n\na,"1\n', "row 2: .*close each quote"),
        ("id,n,N\na,1,2\n", "2 columns named n"),
        ("a,1\n", "needs a header row with the columns id; it starts with 'a,1'"),
        ("id,n\nbjörk,1\n".encode("cp1252"), "row 2: byte 0xf6 is not UTF-8"),
        ("", "it is empty"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not a text table"),
    ],
)
def test_invalid_table_error_names_location_with_cause(read_content, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_content(content).parse_numeric_column("n", minimum=0)


@pytest.mark.parametrize("limit", ["MAX_TABLE_BYTES", "MAX_TABLE_CELLS", "MAX_ITEMS", "MAX_COMPARISONS"])
def test_input_exceeding_limit_is_rejected(run, small, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 20)
    assert "past the limit of 20" in run("audit", "--data", small, code=1).stderr


def test_dense_item_limit_does_not_apply_to_linear_kernel(run, small, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_ITEMS", 20)
    assert (
        "30 compared items for kernel tag is past" in run("solve", "--data", small, "--kernels", "tag", code=1).stderr
    )
    run("solve", "--data", small, "--kernels", "x")


def test_dense_kernel_exceeding_available_memory_is_rejected(run, make_folder, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 2**28)
    data_directory = make_folder(
        triplets="anchor,closer,farther\n" + "".join(f"a{index},b{index},c{index}\n" for index in range(1000))
    )
    assert "kernel design on 3,000 items needs about" in run("solve", "--data", data_directory, code=1).stderr


CELLS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r"), max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]))
def test_csv_module_output_round_trips(read_content, rows, separator, encoding):
    text = io.StringIO()
    rows = [("key", *row) for row in rows]
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL).writerows([("id", "a", "b"), *rows])
    table = read_content(text.getvalue().encode(encoding))
    assert list(zip(*map(table.get_raw_column, ("id", "a", "b")), strict=True)) == rows


FUZZ_TOKENS = [b",", b";", b"\n", b'"', b"\xff", b"\0", b"a", b"-1", b"1e308", b"1e-320", b"nan", b" ", b"id", b"0"]
VALID_TABLES = {
    "items": "id,name\na,A\nb,B\nc,C\nd,D\n",
    "triplets": "anchor,closer,farther,weight,margin\na,b,c,1,2\nb,c,d,2,1\n",
    "choices": "query,anchor,candidate,rank\n1,a,b,1\n1,a,d,\n",
    "odd_one_out": "a,b,odd\nc,d,a\n",
    "tags": "id,tag,count\na,rock,2\nb,pop,1\nb,rock,1\n",
    "features__f": "id,x,y\na,1,2\nb,2,0\nc,0,1\n",
    "kernels__k": "id,a,b\na,2,1\nb,1,2\n",
}
EDITS = st.lists(st.tuples(st.integers(0, 70), st.integers(0, 3), st.sampled_from(FUZZ_TOKENS)), min_size=1, max_size=3)


def load_problem(data_directory):
    return Study.prepare(load_data(data_directory), Settings()).pose().problem


def write_edited_tables(make_folder, name, edits):
    """Write VALID_TABLES, apply (start, length, replacement) byte edits to table `name`, and return the directory."""
    data_directory = make_folder(**VALID_TABLES)
    path = data_directory / f"{name.replace('__', '/')}.csv"
    content = bytearray(path.read_bytes())
    for start, length, replacement in edits:
        content[start : start + length] = replacement
    path.write_bytes(content)
    return data_directory


@pytest.mark.filterwarnings("ignore::poe_cvx.DataWarning")
def test_unedited_fuzz_tables_give_finite_problem(make_folder):
    problem = load_problem(make_folder(**VALID_TABLES))
    assert problem.kernels
    assert all(np.isfinite(kernel.root).all() for kernel in problem.kernels)


@pytest.mark.filterwarnings("ignore::poe_cvx.DataWarning")
@pytest.mark.parametrize("name", VALID_TABLES)
@pytest.mark.parametrize(("byte", "message"), [(b"\xff", "is not UTF-8"), (b"\0", "is not a text table")])
def test_binary_byte_in_any_table_is_rejected(make_folder, name, byte, message):
    with pytest.raises(InputError, match=message):
        load_problem(write_edited_tables(make_folder, name, [(8, 0, byte)]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::poe_cvx.DataWarning")
@settings(max_examples=150)
@given(name=st.sampled_from(list(VALID_TABLES)), edits=EDITS)
def test_fuzzed_table_gives_finite_problem_or_one_line_error(make_folder, name, edits):
    try:
        problem = load_problem(write_edited_tables(make_folder, name, edits))
    except InputError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert all(np.isfinite(kernel.root).all() for kernel in problem.kernels)


def test_unmatched_ids_warn_with_closest_match(make_folder):
    data_directory = make_folder(
        items="id\nblur\noasis\npulp\n", triplets="head,winner,loser\nblur,oasis,pulp\nblur,Oasis,pulp"
    )
    with pytest.warns(DataWarning, match=r"1 id matches no item, so 1 of 2 rows .*row 3.*'Oasis' \(nearest: 'oasis'"):
        assert len(load_data(data_directory).survey) == 1


@given(st.text("=+-@;\t\n\r\" a1'", max_size=6))
@example("=HYPERLINK(A1)")
def test_written_csv_cells_cannot_start_formula(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_csv(path, ["name", "value"], [(name, -1.5)])
    with path.open(newline="", encoding="utf-8") as file:
        _, (cell, value) = csv.reader(file)
    assert value == "-1.5"
    for part in re.split("[;\t\n]", cell):
        with suppress(ValueError):
            part = str(abs(float(part)))  # a negative number is not a formula
        assert not part.lstrip().startswith(tuple("=+-@"))
