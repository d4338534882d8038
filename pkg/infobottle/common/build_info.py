"""What this build can do, and the hook that lets threadpoolctl limit its threads."""

from dataclasses import dataclass

import threadpoolctl

from infobottle import _native
from infobottle.common import devices
from infobottle.common.public import public

__version__ = "0.2.0"


@public("infobottle")
@dataclass(frozen=True)
class BuildInfo:
    """The native code that this process runs.

    Attributes
    ----------
    version : str
        The release of infobottle.
    instruction_set : {"baseline", "avx2", "avx512"}
        The kernels in use.
    instruction_sets : tuple of str
        Those that this processor can run.
    threads : int
        The default number of threads.
    cuda : str or None
        The version of the toolkit that built the GPU kernels, or None if none did.
    cuda_architectures : tuple of str
        The compute capabilities that they were built for.
    """

    version: str
    instruction_set: str
    instruction_sets: tuple[str, ...]
    threads: int
    cuda: str | None
    cuda_architectures: tuple[str, ...]


def build_info() -> BuildInfo:
    """Describe the native code that this process runs.

    Returns
    -------
    BuildInfo

    Examples
    --------
    >>> build_info().threads >= 1
    True
    """
    cuda = devices.extension()
    return BuildInfo(
        version=__version__,
        instruction_set=_native.instruction_set,
        instruction_sets=_native.instruction_sets,
        threads=_native.default_threads(),
        cuda=cuda.toolkit if cuda else None,
        cuda_architectures=cuda.architectures if cuda else (),
    )


class _PoolController(threadpoolctl.LibController):
    user_api = internal_api = "infobottle"
    filename_prefixes = ("_native.",)
    check_symbols = ("infobottle_get_num_threads",)

    def get_num_threads(self) -> int:
        return self.dynlib.infobottle_get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.infobottle_set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_PoolController)
