"""The `polyacc` command: the executable in this package, told where NVIDIA's wheels are."""

import os
import sys

from polyacc import _command


def main() -> None:
    os.execve(_command.EXECUTABLE, ["polyacc", *sys.argv[1:]], _command.environment())


if __name__ == "__main__":
    main()
