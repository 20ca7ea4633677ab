"""Runs a program so many times, each in a new process. Usage: repeat.py TIMES WORD...

A Python program is forked after its slow imports and before CUDA starts, which saves only time.
"""

import importlib
import os
import runpy
import sys

times, words = int(sys.argv[1]), sys.argv[2:]
if words[0].endswith(".py"):
    importlib.import_module("cupy" if "cupy" in words[0] else "torch")
for _ in range(times):
    if os.fork() == 0:
        break
    if os.wait()[1] != 0:
        print("wrong", flush=True)
else:
    sys.exit()
if not words[0].endswith(".py"):
    os.execvp(words[0], words)
sys.argv = words
runpy.run_path(words[0], run_name="__main__")
