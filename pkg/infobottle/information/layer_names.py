"""Chooses the submodules of a torch model that ``record_layers`` records, by name or pattern."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from torch import nn

from infobottle.common.text import listed

#: torch.compile wraps a module, and keeps the original under this name.
_COMPILED = "_orig_mod"
#: These hold modules or weights, and are never called.
_HOLDERS = (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


def _plain_name(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != _COMPILED)


def submodules(model: nn.Module) -> dict[str, nn.Module]:
    """Every module by the name that it has without ``torch.compile``. The model itself is ""."""
    return {
        _plain_name(name): module
        for name, module in model.named_modules()
        if "parametrizations" not in name.split(".")
    }


def innermost(modules: dict[str, nn.Module]) -> dict[str, nn.Module]:
    """Those with no submodules that run. Attention only borrows its submodule's weights."""
    parents = {name.rpartition(".")[0] for name in modules if name}
    return {
        name: module
        for name, module in modules.items()
        if name not in parents or isinstance(module, nn.MultiheadAttention)
    }


def _matching(modules: dict[str, nn.Module], pattern: str) -> dict[str, nn.Module]:
    """The modules that match, without those inside another match."""
    found: dict[str, nn.Module] = {}
    for name, module in modules.items():
        matches = name and fnmatchcase(name, pattern) and not isinstance(module, _HOLDERS)
        if matches and not any(name.startswith(f"{outer}.") for outer in found):
            found[name] = module
    return found


def select(model: nn.Module, names: Iterable[str]) -> dict[str, nn.Module]:
    """The modules that these names and glob patterns stand for."""
    modules = submodules(model)
    chosen: dict[str, nn.Module] = {}
    for name in names:
        if not isinstance(name, str):
            raise ValueError(f"names has a {type(name).__name__}; it must hold strings.")
        plain = _plain_name(name)
        found = {name: modules[plain]} if plain in modules else _matching(modules, plain)
        if not found:
            raise _unknown(model, modules, name)
        chosen |= found
    return chosen


def _unknown(model: nn.Module, modules: dict[str, nn.Module], name: str) -> ValueError:
    shared = dict(model.named_modules(remove_duplicate=False)).get(name)
    for first, module in modules.items():
        if module is shared:
            return ValueError(
                f"names has {name!r}, which is the same module as {first!r}. Name that one; its "
                f"calls are recorded as {first!r}, '{first}#2' and so on."
            )
    known = listed(sorted(list(modules)[1:], key=lambda known: known.count(".")))
    return ValueError(f"names has {name!r}, which is no submodule; some are {known}.")
