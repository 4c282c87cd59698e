import sys

from graftboost.core.base import machine

if machine.simulates_gpu():  # The simulator polls its threads, and would hold the GIL for 5 ms.
    sys.setswitchinterval(1e-5)
