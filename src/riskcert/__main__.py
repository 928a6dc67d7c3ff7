"""The start of the command. It imports nothing before it can take a Ctrl-C."""

import sys


def start() -> None:
    """Run the command line. Until that has been imported, Ctrl-C is handled here as it is there."""
    try:
        from riskcert.cli import main

        main(prog_name="riskcert")
    except KeyboardInterrupt:
        sys.stderr.write("\nAborted!\n")
        sys.exit(130)


if __name__ == "__main__":
    start()
