"""docs/api.md lists every public name, and the docstrings behind it describe every parameter."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
MODULES = [f"infobottle{part}" for part in ("", ".cluster", ".nn", ".jit", ".pricing", ".upgrade")]


def public_objects():
    for name in MODULES:
        module = importlib.import_module(name)
        for member in module.__all__:
            if not member.startswith("__"):
                yield f"{name}.{member}", getattr(module, member)


def documented_calls():
    """Each function, constructor and method that users call, with the text that describes it."""
    for name, thing in public_objects():
        if not inspect.isclass(thing):
            # Numba's dispatcher keeps the function that it compiles.
            yield name, getattr(thing, "py_func", thing), inspect.getdoc(thing)
            continue
        for member, method in inspect.getmembers(thing, inspect.isroutine):
            if not (getattr(method, "__module__", None) or "").startswith("infobottle"):
                continue
            if member == "__init__":
                # A subclass need not repeat what its public parent describes.
                texts = [inspect.getdoc(cls) for cls in thing.__mro__ if cls in PUBLIC.values()]
                yield name, method, "\n".join(texts)
            elif not member.startswith("_"):
                yield f"{name}.{member}", method, inspect.getdoc(method)


PUBLIC = dict(public_objects())
CALLS = {name: (call, text) for name, call, text in documented_calls()}


def test_the_page_lists_every_public_name():
    assert sorted(re.findall(r"^::: (\S+)", PAGE, re.MULTILINE)) == sorted(PUBLIC)


def described_names(text):
    """The names that head an entry of a NumPy-style section, or that the prose quotes."""
    entries = re.findall(r"^(\**\w+(?:, \**\w+)*)(?: :.*)?\n    \S", text, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(entries + re.findall(r"``(.+?)``", text))))


@pytest.mark.parametrize("name", CALLS)
def test_every_parameter_is_described(name):
    call, text = CALLS[name]
    assert text
    wanted = [p for p in inspect.signature(call).parameters if p != "self" and p[0] != "_"]
    assert [p for p in wanted if p not in described_names(text)] == []
