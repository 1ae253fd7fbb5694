"""Runs day 5 of each pipeline file in a child, and kills the child at a random moment.

The first file warms the imports and the second times a run, so that the moments fall within the
run itself. Prints how many children were killed before they finished.
"""

import os
import random
import signal
import sys
import time

from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle.days import run_day, start
from tests.pipelines import NOW, day


def run(file):
    run_day(start(load_pipeline(file), day(5), now=NOW))


def in_a_child(file):
    if (child := os.fork()) == 0:
        run(file)
        os._exit(0)
    return child


warming, timing, *victims = sys.argv[1:]
run(warming)
began = time.monotonic()
os.waitpid(in_a_child(timing), 0)
length, moments, killed = time.monotonic() - began, random.Random(0), 0
for victim in victims:
    child = in_a_child(victim)
    time.sleep(moments.uniform(0, length))
    os.kill(child, signal.SIGKILL)
    killed += os.WIFSIGNALED(os.waitpid(child, 0)[1])
print(killed)
