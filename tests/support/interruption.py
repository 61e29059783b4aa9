"""Runs a command in a child process, optionally with an injected kill or a file size limit."""

import contextlib
import io
import itertools
import multiprocessing
import os
import resource
import signal
import sys
from dataclasses import dataclass

from irisfast.cli import main
from support.trials import TRIALS

# Children of a fork server that has imported these start fast, and share no threads or locks with the tests.
PRELOADED_MODULES = [
    "pytest",
    "irisfast.cli.audit",
    "irisfast.auditing.audit",
    "irisfast.reports.audit",
    "irisfast.io.gallery.file_format",
    "matplotlib.figure",
    "matplotlib.backends.backend_svg",
]
PRELOADED_TORCH_MODULES = ["irisfast.training.trainer", "torch._dynamo", "torch.utils.tensorboard", "timm"]
MUTATING_AUDIT_EVENTS = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"}


@dataclass(frozen=True)
class CommandResult:
    status: int
    stderr: str = ""
    mutation_count: int = 0  # of files and directories


def run_in_child(arguments, directory, kill_at=None, max_file_bytes=None):
    """Run a command in `directory`, and send it SIGKILL at the file system mutation with index `kill_at`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES + PRELOADED_TORCH_MODULES * (TRIALS > 1))
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_command, args=(arguments, directory, kill_at, max_file_bytes, sender))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        return CommandResult(child.exitcode)
    finally:
        child.join()


def _run_command(arguments, directory, kill_at, max_file_bytes, sender):
    mutation_counter = itertools.count()
    stderr = io.StringIO()
    status = 0

    def count_mutation(event, event_arguments):
        is_write = event == "open" and event_arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in MUTATING_AUDIT_EVENTS) and next(mutation_counter) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(directory)
    sys.argv[1:] = arguments
    sys.dont_write_bytecode = True
    sys.addaudithook(count_mutation)
    if max_file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(stderr):
        try:
            main()
        except SystemExit as exit_request:
            status = exit_request.code
    sender.send(CommandResult(status, stderr.getvalue(), next(mutation_counter)))
