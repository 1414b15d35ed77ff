"""The public API, which poe_cvx/__init__.pyi declares: its docstrings, and the manual's use of it."""

import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import poe_cvx

ROOT = Path(__file__).resolve().parents[1]
MANUAL_PAGES = [ROOT / "README.md", *sorted({*ROOT.glob("docs/*.md")} - {ROOT / "docs" / "architecture.md"})]
APP_FACTORIES = ["collect.app.create_app", "web.app.create_app"]  # see __init__.pyi
PUBLIC_NAMES = [*poe_cvx.__all__, *APP_FACTORIES]


def resolve_name(name):
    return pkgutil.resolve_name(f"poe_cvx.{name}") if "." in name else getattr(poe_cvx, name)


def list_public_callables(name):
    """Return the object `name` and, if it is a class, the public methods that it defines or inherits from poe_cvx."""
    public_object = resolve_name(name)
    members = inspect.getmembers(public_object, inspect.isroutine) if inspect.isclass(public_object) else []
    return {name: public_object} | {
        f"{name}.{method_name}": method
        for method_name, method in members
        if not method_name.startswith("_") and (getattr(method, "__module__", None) or "").startswith("poe_cvx")
    }


def find_docstring_gaps(function):
    """Return the parameters of `function` that its docstring omits, or ["docstring"] if it has none."""
    docstring = inspect.getdoc(function)
    if not docstring or docstring.startswith(f"{function.__name__}("):  # the latter is generated for a dataclass
        return ["docstring"]
    if inspect.isclass(function) and issubclass(function, Exception):
        return []
    sections = NumpyDocString(docstring)
    entries = [*sections["Parameters"], *sections["Other Parameters"], *sections["Attributes"]]
    documented = {name.strip(" *\\") for entry in entries for name in (entry.name or entry.type).split(",")}
    return [name for name in inspect.signature(function).parameters if name not in {*documented, "self"}]


def list_shown_names(text):
    """Return the dotted names, relative to poe_cvx, that `text` imports or spells in full."""
    imports = re.findall(r"from poe_cvx\.?([\w.]*) import (\w+(?:, \w+)*)", text)
    imported = [f"{module}.{name}".lstrip(".") for module, names in imports for name in names.split(", ")]
    return imported + re.findall(r"\bpoe_cvx\.(\w+(?:\.\w+)*)", text)


def is_declared(name):
    """Return whether `name` is a module, a public object, or an attribute of a public class."""
    shown_object = (
        resolve_name(name) if "." in name or name in PUBLIC_NAMES else pkgutil.resolve_name(f"poe_cvx.{name}")
    )
    public_objects = list(map(resolve_name, PUBLIC_NAMES))
    if inspect.ismodule(shown_object) or shown_object in public_objects:
        return True
    return pkgutil.resolve_name(f"poe_cvx.{name}".rpartition(".")[0]) in public_objects


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_docstring_documents_every_parameter(name):
    gaps = {label: find_docstring_gaps(function) for label, function in list_public_callables(name).items()}
    assert not {label: parameters for label, parameters in gaps.items() if parameters}


def test_omitted_parameter_is_detected():
    def add_numbers(first, second):
        """Add.

        Parameters
        ----------
        first : int
        """

    assert find_docstring_gaps(add_numbers) == ["second"]


@pytest.mark.parametrize("page", [*MANUAL_PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda page: page.name)
def test_manual_shows_only_declared_names(page):
    assert not [name for name in list_shown_names(page.read_text(encoding="utf-8")) if not is_declared(name)]


def test_internal_import_is_detected():
    (name,) = (name for name in list_shown_names("from poe_cvx.model.file import read_model") if not is_declared(name))
    assert name == "model.file.read_model"


def test_package_import_does_not_import_numpy():
    code = "import sys, poe_cvx; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
