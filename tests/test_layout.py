"""The rules of the source tree: who may include or import whom, and how folders and files look."""

import ast
import re
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CPP_SUFFIXES = (".hpp", ".cpp", ".cuh", ".cu")
PYTHON_SUFFIXES = (".py", ".pyi", ".pyx", ".pxd")
MOST_FILES = 25

#: The other places of its topic that each place may include. "" is the topic's shared headers.
PLACES = {"": [], "cpu": [""], "simd": ["", "cpu"], "cuda": [""]}
#: The parts of a package, lowest first. A part imports only from itself and from earlier rows.
LAYERS = {
    "infobottle": [
        "_native _cuda",
        "common",
        "counting divergence",
        "solver information",
        "capi",
        "_numba_errors",
        "_numba_calls",
        "__init__",
        "cluster nn jit pricing",
        "upgrade",
        "commands",
        "__main__",
    ],
    "infobottle.pricing": [
        "data",
        "reading evaluation",
        "models",
        "networks",
        "loading",
        "studies",
        "__init__",
    ],
}
PUBLIC_PACKAGES = {"infobottle", "infobottle.pricing", "infobottle.commands"}


def sources(*folders, suffixes=CPP_SUFFIXES + PYTHON_SUFFIXES):
    found = (path for folder in folders for path in sorted((ROOT / folder).rglob("*")))
    return [path for path in found if path.suffix in suffixes]


def includes():
    """Each C++ file's path under csrc, with each path that it includes."""
    for path in sources("csrc"):
        for included in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT / "csrc"), Path(included)


def may_include(source, target):
    topic, other = source.parts[0], target.parts[0]
    place, other_place = (path.parts[1] if len(path.parts) > 2 else "" for path in (source, target))
    if topic in ("bind", "capi"):
        return other_place != "simd" and (topic, other) != ("capi", "bind")
    if other not in (topic, "common"):
        return False
    if other != topic and (place, other_place) == ("cuda", "cpu"):
        return True  # The host's side of a launch uses the thread pool's Context.
    return other_place in (place, *PLACES[place])


def test_cpp_includes_follow_the_layers():
    ours = [pair for pair in includes() if (ROOT / "csrc" / pair[1]).exists()]
    assert ours
    assert [pair for pair in ours if not may_include(*pair)] == []


def test_cpp_includes_have_no_cycle():
    graph = TopologicalSorter()
    for source, target in includes():
        graph.add(source, target)
    assert list(graph.static_order())


def test_only_the_bindings_include_python():
    users = {file for file, target in includes() if re.match("pybind11|Python|numpy", str(target))}
    assert {file.parts[0] for file in users} == {"bind"}


#: Each module's syntax tree. A package is named for its file, as in "infobottle.__init__".
MODULES = {
    ".".join(path.relative_to(ROOT / "pkg").with_suffix("").parts): ast.parse(path.read_text())
    for path in sources("pkg", suffixes=[".py", ".pyi"])
}


def resolve(name):
    """Our module that holds this dotted name, or else the outside package that does."""
    while "." in name and name not in MODULES and f"{name}.__init__" not in MODULES:
        name = name.rpartition(".")[0]
    return f"{name}.__init__" if f"{name}.__init__" in MODULES else name


def imports(node, when="at import"):
    """Each module imported under this node, with when: "at import", "in a call" or "for types"."""
    match node:
        case ast.Import(names=names):
            yield from ((resolve(alias.name), when) for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            assert level == 0, "imports are absolute"
            yield from ((resolve(f"{module}.{alias.name}"), when) for alias in names)
        case ast.Call(func=function, args=[ast.Constant(str(name)), *_]):
            if ast.unparse(function).rpartition(".")[2] in ("import_module", "require"):
                yield resolve(name), when
        case ast.FunctionDef() | ast.Lambda():
            when = "in a call"
        case ast.If(test=ast.Name("TYPE_CHECKING"), body=body, orelse=otherwise):
            yield from imports(ast.Module(body), "for types")
            node = ast.Module(otherwise)
    for child in ast.iter_child_nodes(node):
        yield from imports(child, when)


IMPORTS = [(module, *found) for module, tree in MODULES.items() for found in imports(tree)]
OUR_IMPORTS = [(module, target) for module, target, _ in IMPORTS if target in MODULES]


@pytest.mark.parametrize("package", LAYERS)
def test_python_imports_follow_the_layers(package):
    rank = {part: row for row, parts in enumerate(LAYERS[package]) for part in parts.split()}
    prefix, upward = f"{package}.", []
    for pair in OUR_IMPORTS:
        if all(name.startswith(prefix) for name in pair):
            user, used = (name.removeprefix(prefix).partition(".")[0] for name in pair)
            if user != used and rank[user] <= rank[used]:
                upward.append(pair)
    assert upward == []


def test_python_imports_have_no_cycle():
    graph = TopologicalSorter()
    for module, target in OUR_IMPORTS:
        graph.add(module, target)
    assert list(graph.static_order())


def packages_loaded_by(module):
    """The third-party packages that importing this module loads."""
    loaded, waiting = {module}, [module]
    while waiting:
        user = waiting.pop()
        new = {used for name, used, when in IMPORTS if (name, when) == (user, "at import")} - loaded
        loaded |= new
        waiting += new
    return loaded - set(MODULES) - sys.stdlib_module_names


def test_an_import_in_a_function_puts_off_an_optional_package():
    needless = []
    for module, target, when in IMPORTS:
        if when == "in a call" and target != "infobottle._cuda":  # which only some builds have
            loaded_anyway = packages_loaded_by(module) if target in MODULES else set()
            if packages_loaded_by(target) <= loaded_anyway | {"numpy", "threadpoolctl"}:
                needless.append((module, target))
    assert needless == []


def test_a_subpackage_imports_nothing_and_has_no_code():
    packages = {name.removesuffix(".__init__") for name in MODULES if name.endswith("__init__")}
    private = packages - PUBLIC_PACKAGES
    assert [name for name in private if len(MODULES[f"{name}.__init__"].body) != 1] == []


def private_names(tree):
    """The private names that a module defines, and those that it reads from others."""
    defined, used = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                defined.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(value=ast.Name("self" | "cls"), attr=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(value=ast.Name("self" | "cls") | ast.Call(ast.Name("super"))):
                pass  # A subclass may use what it inherits.
            case ast.Attribute(attr=name) | ast.alias(name=name):
                used.add(name)
    return [{name for name in names if re.match("_[^_]", name)} for names in (defined, used)]


def test_private_names_stay_in_their_subpackage():
    names = {module: private_names(tree) for module, tree in MODULES.items()}
    homes = {}
    for module, (defined, _) in names.items():
        for name in defined:
            homes.setdefault(name, set()).add(module.rpartition(".")[0])
    strays = [
        (module, name)
        for module, (_, used) in names.items()
        for name in sorted(used & set(homes))
        if module.rpartition(".")[0] not in homes[name]
    ]
    assert strays == []


def test_tests_import_nothing_from_bench():
    bench = {"bench"} | {path.stem for path in (ROOT / "bench").iterdir()}
    found = [
        (path.name, target)
        for path in sources("tests", suffixes=[".py"])
        for target, _ in imports(ast.parse(path.read_text()))
        if target in bench
    ]
    assert found == []


def test_no_folder_is_crowded():
    sizes = Counter(path.parent for path in sources("csrc", "pkg", "tests", "bench"))
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES} == {}


def test_every_source_file_opens_by_saying_what_it_is_for():
    files = sources("csrc", "pkg", "tests", "bench")
    assert [path for path in files if not path.read_text().startswith(("//", '"""', "# "))] == []
