"""Run every benchmark, or those named, each in a process of its own. Exits with 1 on a miss."""

import subprocess
import sys
from pathlib import Path

NAMES = [
    "speed",
    "scaling",
    "servers",
    "fleets",
    "sweep",
    "study",
    "verdicts",
    "calibration",
    "learning",
    "networks",
    "decisions",
    "small_systems",
    "solver",
    "online",
    "actor_critic",
    "traces",
    "staffing",
]

missed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")]).returncode:
        missed.append(name)
sys.exit(f"\nmissed a target: {', '.join(missed)}" if missed else 0)
