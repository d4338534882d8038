"""The ``infobottle`` command."""

import io
import sys

from infobottle.common.extras import require
from infobottle.common.refusals import is_refusal
from infobottle.common.text import printable


def main() -> None:
    """Run a command. A user's mistake ends in one message, and any other error in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every encoding has β or R².
    try:
        require("infobottle.commands", "pricing").app(prog_name="infobottle")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        if isinstance(error, ValueError) and not is_refusal(error):
            raise
        commands = sys.modules.get("infobottle.commands")
        message = commands.in_command_terms(error) if commands else str(error)
        sys.exit(f"Error: {printable(message)}")
    except (MemoryError, getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)):
        sys.exit(
            "Error: out of memory. Use fewer --n-jobs, --n-seeds or --characteristics, or a larger "
            "machine. Finished fits are stored."
        )


if __name__ == "__main__":
    main()
