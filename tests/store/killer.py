"""Runs day 5 of each pipeline file in a child, and kills the child at a random moment.

The first file warms the imports and the second times a run, so that the moments fall within the
run itself. A moment that comes after the run's end is drawn again.
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle.running import start
from tests.pipelines import NOW, day


def run(file):
    start(load_pipeline(file), day(5), now=NOW).all_stages()


def in_a_child(file):
    if (child := os.fork()) == 0:
        run(file)
        os._exit(0)
    return child


def killed_after(file, seconds):
    """Whether the child was still running. If it was not, its work is undone."""
    folder = Path(file).parent
    with tempfile.TemporaryDirectory() as untouched:
        shutil.copytree(folder, untouched, dirs_exist_ok=True)
        child = in_a_child(file)
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
        if (status := os.waitpid(child, 0)[1]) == 0:
            shutil.rmtree(folder)
            shutil.copytree(untouched, folder)
            return False
    assert os.WIFSIGNALED(status), "The run failed by itself."
    return True


warming, timing, *victims = sys.argv[1:]
run(warming)
began = time.monotonic()
os.waitpid(in_a_child(timing), 0)
length, moments = time.monotonic() - began, random.Random(0)
for victim in victims:
    while not killed_after(victim, moments.uniform(0, length)):
        pass
