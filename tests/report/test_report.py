"""The report, on a synthetic study with known ground truth."""

import csv
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from evaluation.synthetic import simulate_triplets
from PIL import Image, ImageColor
from web.downloads import download_text

from poe_cvx import Settings, Study, load_data
from poe_cvx.evaluation import make_folds
from poe_cvx.evaluation.means import compute_pooled_mean
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.maps.colouring import PALETTE
from poe_cvx.report import make_report

TRUE_POINTS = np.random.default_rng(0).normal(size=(40, 2)) * [1.5, 0.8]
MARKUP_TEXT = "\"><img src=x onerror='document.title=1'>{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Judge j0 answers at random. The tags wide/narrow and the features `true` follow the points; the rest is noise."""
    directory, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(1)
    rows = [
        [*row, f"j{k}@example.org"]
        for k in range(20)
        for row in simulate_triplets(TRUE_POINTS * bool(k), 120, k).tolist()
    ]
    write_csv(directory / "triplets.csv", ["anchor", "closer", "farther", "judge"], rows)
    write_csv(directory / "items.csv", ["id", "name"], [[k, f"{k} {MARKUP_TEXT}"] for k in range(40)])
    tags = [[k, "wide" if x > 0 else "narrow"] for k, x in enumerate(TRUE_POINTS[:, 0])]
    write_csv(directory / "tags.csv", ["id", "tag"], tags + [[k, f"noise{rng.integers(4)}"] for k in range(40)])
    (directory / "features").mkdir()
    for name, values in {"true": TRUE_POINTS, "noise": rng.normal(size=(40, 2))}.items():
        rows = [[k, *point] for k, point in enumerate(values.tolist())]
        write_csv(directory / "features" / f"{name}.csv", ["id", "x", "y"], rows)
    return directory


@pytest.fixture(scope="module")
def report(data_directory):
    return make_report(load_data(data_directory), Settings("identity", variance=False), resamples=5)


@pytest.fixture(scope="module")
def page_path(report, data_directory):
    path = data_directory / "report.html"
    report.save(path, MARKUP_TEXT)
    return path


def test_report_is_certified(report):
    assert report.facts["certified"]


def test_sufficient_data_makes_every_section_available(report):
    assert not report.facts["unavailable"]


def test_twenty_judges_select_split_by_judge(report):
    assert report.facts["accuracy"]["split"] == "judges"


def test_dimension_curve_saturates_at_true_dimension(report):
    accuracy_1d, accuracy_2d, *_ = report.facts["dimensions"]["fitted_accuracy"]
    assert accuracy_2d > accuracy_1d + 0.02
    assert accuracy_2d == pytest.approx(report.facts["accuracy"]["accuracy"], abs=0.01)


def test_only_random_responder_is_flagged(report):
    assert [record["judge"] for record in report.facts["judges"] if record["flagged"]] == ["j0@example.org"]


def test_informative_features_rank_above_noise(report):
    features = report.facts["features"]
    assert [feature["name"] for feature in features] == ["true", "tag", "noise"]
    assert features[0]["correlation"] > 0.6 > 0.2 > abs(features[2]["correlation"])


def test_methods_paragraph_states_sample_size(report):
    assert "2,400 similarity judgements by 20 judges" in report.facts["methods"]


def test_item_split_standard_error_uses_items_as_units(data_directory):
    study = Study.prepare(load_data(data_directory), Settings("true"))
    folds = make_folds(study, 5, "items")
    has_even_anchor = [fold.test.comparisons.pairs[:, 0] % 2 == 0 for fold in folds]
    assert compute_pooled_mean(folds, has_even_anchor)[1] == pytest.approx(0.5 / np.sqrt(40), rel=0.1)


@pytest.mark.parametrize("pole_name", ["low", "high"])
def test_axis_pole_lists_extreme_items_with_their_tag(report, pole_name):
    pole = report.facts["axes"][0][pole_name]
    coordinates = TRUE_POINTS[list(map(int, pole["ids"])), 0]
    assert np.abs(coordinates).min() > 1
    assert pole["terms"] == {"tags": ["wide" if coordinates[0] > 0 else "narrow"]}


def test_axis_omits_uncorrelated_tags(report):
    second_axis = report.facts["axes"][1]
    assert second_axis["low"]["terms"] == second_axis["high"]["terms"] == {"tags": []}


@pytest.mark.slow
def test_page_lists_every_flagged_judge_openly(report, tmp_path):
    judges = [judge | {"flagged": rank % 2 == 1} for rank, judge in enumerate(report.facts["judges"])]
    replace(report, facts=report.facts | {"judges": judges}).save(tmp_path / "report.html")
    visible_html = (tmp_path / "report.html").read_text(encoding="utf-8").split('id="judges"')[1].split("<details")[0]
    assert visible_html.count('<tr class="flagged">') == 10
    assert "50 times as likely from a coin" in visible_html


@pytest.mark.slow
def test_page_omits_judge_ids(page_path):
    assert "example.org" not in page_path.read_text(encoding="utf-8")


@pytest.mark.slow
def test_page_omits_local_paths(page_path):
    assert str(page_path.parent) not in page_path.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.browser
def test_page_renders_offline_with_markup_escaped(page_path, browser):
    with browser.new_context(offline=True) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(page_path.as_uri())
        page.frame_locator("iframe").locator("ellipse").nth(39).wait_for(state="attached")
        assert page.title() == page.inner_text("h1") == MARKUP_TEXT
        assert MARKUP_TEXT in page.inner_text("#axes")
        assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 3
        assert not errors


@pytest.mark.slow
@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs pdftoppm and pdftotext, from poppler-utils")
@pytest.mark.parametrize("width", [375, 1280])
def test_printed_map_is_complete_without_controls(page_path, page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(page_path.as_uri())
    frame = page.frames[1]
    frame.get_by_label("Colour by").select_option("cluster")
    # Each dot gets a unique colour, which identifies it on the printed page.
    dot_colours = [(250, index, 250) for index in range(len(TRUE_POINTS))]
    rules = [f'.dot[data-index="{index}"] {{ fill: rgb{colour} }}' for index, colour in enumerate(dot_colours)]
    frame.add_style_tag(content="".join(rules) + ".map-plot .dot { fill-opacity: 1 } .map-plot text { display: none }")
    page.wait_for_timeout(300)
    pdf = page.pdf(format="A4", margin=dict.fromkeys(["left", "right", "top", "bottom"], "2cm"))

    page_texts = subprocess.check_output(["pdftotext", "-", "-"], input=pdf).decode().split("\f")
    assert not re.search("Colour by|Find on the map|Download", "".join(page_texts))
    (page_number,) = [str(number) for number, text in enumerate(page_texts, 1) if "The map's two axes" in text]
    subprocess.run(["pdftoppm", "-f", page_number, "-singlefile", "-", tmp_path / "map"], input=pdf, check=True)
    with Image.open(tmp_path / "map.ppm") as image:
        printed_colours = {colour for _, colour in image.getcolors(image.width * image.height)}
    assert {*dot_colours, *map(ImageColor.getrgb, PALETTE)} <= printed_colours


@pytest.mark.slow
@pytest.mark.browser
def test_every_chart_downloads_as_svg(page_path, page):
    page.goto(page_path.as_uri())
    charts = page.locator("figure.chart").all()
    assert len(charts) >= 3
    for chart in charts:
        svg = download_text(page, chart.get_by_role("link", name="Download SVG"))
        assert ElementTree.fromstring(svg).tag == "{http://www.w3.org/2000/svg}svg"


@pytest.mark.slow
@pytest.mark.browser
def test_csv_downloads_hold_report_values(report, page_path, page):
    def download_column(title, column):
        text = download_text(page, page.get_by_role("link", name=f"Download CSV: {title}"))
        assert "example.org" not in text  # judge ids
        return [row[column] for row in csv.DictReader(text.splitlines())]

    page.goto(page_path.as_uri())
    facts = report.facts
    for title, column, expected in [
        ("Held-out accuracy against the number of dimensions", "accuracy", facts["dimensions"]["fitted_accuracy"]),
        ("Each judge's reliability", "reliability", [judge["reliability"] for judge in facts["judges"]]),
        ("Each feature set alone", "Items", [feature["n_items"] for feature in facts["features"]]),
    ]:
        assert list(map(float, download_column(title, column))) == list(expected)


@pytest.mark.slow
@pytest.mark.browser
@pytest.mark.parametrize("width", [320, 375, 740])
def test_every_table_cell_is_on_narrow_screen(page_path, page, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.goto(page_path.as_uri())
    page.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
    assert max(page.locator("td").evaluate_all("all => all.map(cell => cell.getBoundingClientRect().right)")) <= width
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.slow
@pytest.mark.browser
@pytest.mark.parametrize("width", [375, 740])
def test_chart_text_is_legible_on_narrow_screen(page_path, page, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.goto(page_path.as_uri())
    measure_scale_js = """all => all.map(image => {
        const svg = new DOMParser().parseFromString(atob(image.currentSrc.split(",")[1]), "image/svg+xml");
        return image.width / svg.documentElement.viewBox.baseVal.width;
    })"""
    font_size_points = 10  # matplotlib's default
    assert font_size_points * min(page.locator(".chart img").evaluate_all(measure_scale_js)) >= 11


@pytest.mark.slow
@pytest.mark.browser
def test_copied_tags_are_separated_by_commas(report, tmp_path, page):
    axis = report.facts["axes"][0]
    axes = [axis | {"low": axis["low"] | {"terms": {"tags": ["hard rock", "new wave"]}}}]
    replace(report, facts=report.facts | {"axes": axes}).save(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator(".terms").first.click(click_count=3)
    assert page.evaluate("getSelection().toString()").strip() == "Tags: hard rock, new wave"


@pytest.mark.parametrize("rows", ["a,b,c\n", "a,b,c\na,c,b\n", "a,b,c\nb,c,d\nc,d,e\nd,e,a\ne,a,b\nb,a,e\n"])
def test_insufficient_data_marks_sections_unavailable(run, run_json, make_folder, rows):
    directory = make_folder(triplets=f"anchor,closer,farther\n{rows}")
    output_path = directory / "r.html"
    arguments = ("report", "--data", directory, "--out", output_path, "--jobs", 1)
    report_data = run_json(*arguments)
    assert {"learning_curve", "judges", "features"} <= set(report_data["unavailable"])
    assert (report_data["learning_curve"], report_data["judges"]) == (None, [])
    assert "Not shown: reliability needs two or more judges" in output_path.read_text(encoding="utf-8")
    assert "Saved the report" in run(*arguments).stdout


@pytest.mark.slow
def test_feature_section_accepts_kernel_options(small):
    report = make_report(load_data(small), Settings("tag", term_counts="raw", tol=0.1), resamples=0)
    assert [feature["name"] for feature in report.facts["features"]] == ["tag"]


def test_report_command_requires_out_or_json(run):
    assert "--out FILE.html" in run("report", code=2).stderr
