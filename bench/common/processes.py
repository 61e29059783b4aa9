"""Child processes: worker pools, and the exit statuses of the `irisfast` command."""

from concurrent.futures import Executor

SUCCESS_STATUSES = (0, 3, 4)  # 3 and 4 are verdicts of an audit


def create_process_pool() -> Executor:
    """Create a pool with one process per core. They are spawned, since CUDA does not survive a fork."""
    # bench.scaling.run imports this module, and its memory is the floor of every peak that it measures.
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from irisfast.runtime.resources import count_available_cores

    return ProcessPoolExecutor(count_available_cores(), get_context("spawn"))
