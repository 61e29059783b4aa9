"""Runs the `irisfast` command inside the test process."""

import sys
from unittest.mock import patch

from irisfast.cli import main


def run_cli(*arguments):
    """Run the `irisfast` command in this process, and return its exit status."""
    try:
        with patch.object(sys, "argv", ["irisfast", *map(str, arguments)]):
            main()
    except SystemExit as exit_request:
        return exit_request.code or 0
    return 0
