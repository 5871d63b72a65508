"""Threads, progress, memory limits and compiled loops."""

from kstat.runtime.jit import compiled
from kstat.runtime.memory import require_memory
from kstat.runtime.processes import joblib_map
from kstat.runtime.threads import checkpoint, parallel_map, seeded_map, spans, working

__all__ = [
    "checkpoint",
    "compiled",
    "joblib_map",
    "parallel_map",
    "require_memory",
    "seeded_map",
    "spans",
    "working",
]
