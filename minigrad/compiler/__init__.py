"""`compile`: trace a function once, print it as straight-line NumPy, and replay that.

watch.py      lists the Python state that the trace will depend on
tracer.py     runs the function on the recording arrays of recorder.py, which build a program.py
passes.py     simplifies the program, and printer.py turns it into source
replay.py     checks that a trace still fits, runs it, and hands the results to the tensors
"""

from .compiled import Compiled, compile
from .errors import CompileError
