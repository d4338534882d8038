"""The stubs name what the extensions define."""

import ast
from importlib.resources import files

from infobottle import _native, capi


def declared(module):
    body = ast.parse(files("infobottle").joinpath(f"{module}.pyi").read_text()).body
    nodes = {getattr(node, "target", node): node for node in body}
    names = {getattr(key, "name", getattr(key, "id", "_")): node for key, node in nodes.items()}
    return {name: node for name, node in names.items() if not name.startswith("_")}


def defined(module):
    return {name for name in dir(module) if not name.startswith("_")}


def test_the_native_stub_is_complete():
    assert set(declared("_native")) == defined(_native)


def test_the_cuda_stub_is_complete(torch_gpu):
    assert set(declared("_cuda")) == defined(torch_gpu.device.kernels)


def test_the_statuses_in_the_stub():
    members = declared("capi")["Status"].body
    assert {m.targets[0].id: ast.literal_eval(m.value) for m in members} == capi.Status.__members__
