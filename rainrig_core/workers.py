"""Per-image parallelism, on local threads or on a Dask cluster.

Threads suffice, because the codecs, OpenCV and NumPy release the GIL. With a cluster, local threads
still do all file I/O and only the computation is remote, so a lost worker loses no data.
"""

import operator
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice, repeat, takewhile
from typing import Any

from rainrig_core.errors import InputError, RainRigError, describe_missing_package

# Each worker holds a few decoded images, so more workers cost memory and add little speed.
_MAX_WORKER_COUNT = 16
_MAX_CLUSTER_THREAD_COUNT = 128
_CONNECT_TIMEOUT_S = 10

_clients: list[Any] = []


def get_worker_count() -> int:
    return min(os.process_cpu_count() or 1, _MAX_WORKER_COUNT)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Generator[Result]:
    """Apply `function` to each item on a thread pool, with a bounded number of results buffered.

    Args:
        function: A thread-safe function of one item.
        items: The inputs. They are consumed lazily, on the calling thread.
        workers: The number of threads. The default is the number of cores, up to 16.

    Yields:
        The results, in the order of `items`. An exception from `function` is raised at its item.
    """
    workers = workers or get_worker_count()
    executor = ThreadPoolExecutor(workers, thread_name_prefix="rainrig-worker")
    try:
        yield from executor.map(function, items, buffersize=2 * workers - 1)
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def prefetch_items[Item](items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Yield an iterator over `items`, which another thread produces until the block is left."""
    iterator = iter(items)
    with closing(parallel_map(lambda _: [*islice(iterator, 1)], repeat(None), 1)) as batches:
        yield chain.from_iterable(takewhile(bool, batches))


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Return a context manager within which per-image computation runs on a Dask cluster.

    Args:
        address: The scheduler's address. With None, computation stays on local threads.

    Raises:
        InputError: Dask is not installed, or no scheduler responds at `address`.
    """
    if address is None:
        yield
        return
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise InputError(describe_missing_package("distributed", "dask")) from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {address}: {error}") from error
    _clients.append(client)
    try:
        # Each task embeds its image, so large graphs are expected.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
            yield
    finally:
        _clients.pop().close()


def has_cluster() -> bool:
    return bool(_clients)


def call_on_cluster[**Arguments, Result](
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `function`, on the cluster if there is one. It must be picklable and pure."""
    if not _clients:
        return function(*args, **kwargs)
    from distributed import KilledWorker

    # Bound beforehand, or Dask would look for tasks and options of its own among the arguments.
    call = partial(function, *args, **kwargs)
    try:
        result: Result = _clients[-1].submit(operator.call, call, pure=False).result()
    except KilledWorker as error:
        raise RainRigError(f"One image killed several of the cluster's workers: {error}") from error
    return result


def map_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, threadsafe: bool = True
) -> Iterator[Result]:
    """`parallel_map` for a function that uses `call_on_cluster`, sized to saturate the cluster.

    With no cluster, a function that is not `threadsafe` runs on this thread.
    """
    if not _clients:
        return parallel_map(function, items) if threadsafe else map(function, items)
    cluster_thread_count = sum(_clients[-1].nthreads().values())
    thread_count = max(2 * cluster_thread_count, get_worker_count())
    return parallel_map(function, items, min(thread_count, _MAX_CLUSTER_THREAD_COUNT))
