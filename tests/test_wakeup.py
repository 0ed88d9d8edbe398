"""The flag that the server's main thread waits on, where SIGTERM and Ctrl-C raise."""

import sys

from harness import run

INTERRUPTED = """
import signal, sys
from dial.serving.wakeup import Wakeup

signal.signal(signal.SIGALRM, lambda *_: sys.exit())
for trial in range(5000):
    flag = Wakeup()
    try:
        signal.setitimer(signal.ITIMER_REAL, 2e-5 + trial % 200 * 1e-6)
        while True:
            flag.clear()
            flag.wait(1e-7)
    except SystemExit:
        flag.set()
        flag.wait(3600)
"""


def test_it_still_works_after_a_signal_interrupts_it_anywhere():
    done = run([sys.executable, "-c", INTERRUPTED])
    assert (done.code, done.stderr) == (0, "")
