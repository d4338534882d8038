from typing import Any

instruction_set: str
instruction_sets: tuple[str, ...]

def default_threads() -> int: ...
def __getattr__(name: str) -> Any: ...
