"""The error for a missing optional dependency."""

import shlex
import sys
from importlib.metadata import requires

from swarmcast_storage.errors import SettingsError


def build_missing_extra_error(feature: str, extra: str) -> SettingsError:
    """Build an error with the commands that install the packages of `extra`, which `feature` requires.

    The commands list the packages themselves, because swarmcast is not on a package index.
    """
    requirements = (line.partition(";") for line in requires("swarmcast") or ())
    packages = [package.strip() for package, _, marker in requirements if f"'{extra}'" in marker]
    uv_command = shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])
    pip_command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return SettingsError(
        f"{feature} needs the extra '{extra}'. With uv: {uv_command}\nWith pip: {pip_command}"
    )
