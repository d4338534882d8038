"""A hash of a user's function and all that it refers to, by which a study knows it again.

A name would not do: two lambdas share one, and an edited function keeps its own. A pickle would not
do either, since it holds only that name. So this pickles code and values in the function's place.
"""

import hashlib
import io
import pickle
import site
import sys
import sysconfig
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

#: Code in these folders belongs to Python or an installed package, and is known by its name.
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def code_hash(function: Any) -> str:
    """The same in every process for the same code and values. Raises what ``pickle`` would."""
    content = io.BytesIO()
    _ContentPickler(content).dump(function)
    return hashlib.sha256(content.getbuffer()).hexdigest()[:20]


class _ContentPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self._seen: list[Any] = []

    def persistent_id(self, value: Any) -> Any:
        """What stands for a value whose own pickle says too little, or differs from run to run."""
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, FunctionType | type) and _is_users(value):
            if value in self._seen:
                return [self._seen.index(value)]
            self._seen.append(value)
            return _class_parts(value) if isinstance(value, type) else _function_parts(value)
        if isinstance(value, FunctionType):
            return [value.__module__, value.__qualname__, _captured(value)]
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            return [np.array(value.detach().cpu().double().numpy())]
        return None


def _is_users(value: FunctionType | type) -> bool:
    module = value.__module__ or ""
    if module == "__main__":
        return True
    if module.partition(".")[0] in {"infobottle", *sys.stdlib_module_names}:
        return False
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return not path.startswith(_INSTALLED)


def _captured(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _function_parts(function: FunctionType) -> list[Any]:
    scope = function.__globals__
    used = [scope[name] for name in sorted(_names_in(function.__code__)) if name in scope]
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__code__, defaults, _captured(function), used]


def _class_parts(cls: type) -> list[Any]:
    members = {}
    for name, member in vars(cls).items():
        if isinstance(member, staticmethod | classmethod | property):
            members[name] = member.fget if isinstance(member, property) else member.__func__
        elif isinstance(member, FunctionType) or not name.startswith("_"):
            members[name] = member
    return [cls.__qualname__, cls.__bases__, members]
