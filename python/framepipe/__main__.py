"""The `framepipe` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command has its own handler, which would call Python's too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["framepipe", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
