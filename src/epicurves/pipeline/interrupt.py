"""The handler of Ctrl-C for any time at which no job is running."""

import os
import sys
from typing import NoReturn


def exit_interrupted(*_: object) -> NoReturn:
    """Handle SIGINT by exiting at once, which loses nothing because every file is replaced atomically.

    A `KeyboardInterrupt` during an import or Snakemake's setup can leave a thread that never ends.
    """
    os.write(sys.stderr.fileno(), b"Error: the run was interrupted. Repeat the command to resume it\n")
    os._exit(1)
