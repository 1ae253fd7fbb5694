import os
import subprocess
import sys
import threading

import pyarrow as pa
import pytest

from nbpipeline.core.numeric.parallel import map_items, map_rows


def run(code, folder, **environment):
    command = [sys.executable, "-B", "-c", code]
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(params=[1, 3])
def threads(request):
    before = pa.cpu_count()
    pa.set_cpu_count(request.param)
    yield
    pa.set_cpu_count(before)


def test_blocks_are_the_same_on_any_number_of_threads(threads):
    assert map_rows(lambda start, stop: (start, stop), 10, 4) == [(0, 4), (4, 8), (8, 10)]
    assert map_rows(lambda start, stop: (start, stop), 0) == [(0, 0)]


def test_calls_may_nest(threads):
    sums = map_items(lambda n: sum(map_items(abs, range(n))), range(30))
    assert sums == [n * (n - 1) // 2 for n in range(30)]


@pytest.mark.skipif(pa.cpu_count() < 2, reason="needs two threads")
def test_an_error_on_a_helper_thread_reaches_the_caller():
    both_started = threading.Barrier(2, timeout=10)

    def work(_):
        both_started.wait()
        if threading.current_thread().name.startswith("nbpipeline"):
            raise KeyError("from the helper")

    with pytest.raises(KeyError, match="from the helper"):
        map_items(work, range(2))


def test_a_forked_child_gets_threads_of_its_own(tmp_path):
    code = """
import os, threading, pyarrow
from nbpipeline.core.numeric.parallel import map_items
pyarrow.set_cpu_count(2)
def meet():
    barrier = threading.Barrier(2, timeout=10)
    return sorted(map_items(lambda _: barrier.wait(), range(2)))
meet()
if os.fork() == 0:
    print(meet(), flush=True)
    os._exit(0)
os.wait()
"""
    assert run(code, tmp_path) == "[0, 1]"


def test_kernels_load_numba_late_and_work_with_nowhere_to_cache(tmp_path):
    (tmp_path / "doubling.py").write_text(
        "from nbpipeline.core.numeric.parallel import kernel\n"
        "@kernel\ndef double(x):\n    return 2 * x\n"
    )
    # A file in a folder's place stops even root from writing there.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    code = "import sys, doubling; print('numba' in sys.modules, doubling.double(21))"
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert run(code, tmp_path, **nowhere) == "False 42"


def test_only_the_first_process_says_that_it_compiles(tmp_path):
    script = "import numpy as np; from nbpipeline.core.numeric.hash_index import _slot\n"
    script += "_slot(np.full(2, -1), np.zeros(1, np.uint64), np.uint64(1))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    said = [
        subprocess.run(
            [sys.executable, "-c", script],
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        ).stderr.count("Compiling nbpipeline's math")
        for _ in range(2)
    ]
    assert said == [1, 0]
