"""Cases of the random search that were once wrong, judged by its independent oracle."""

import subprocess
import sys
from pathlib import Path

SEEDS = [900705, 901077, 711462, 1306591, 1303161, 1304553, 1301583]
SEEDS += [3006400, 3005695, 3003583, 3000018, 1201180, 3003219, 4005400]
SEEDS += [3008364, 3008801, 5001600, 8000878, 3010232, 9001670]
SEEDS += [7001628, 5003659, 5000262, 9000306, 3008322, 11001974, 11002286]
SEEDS += [3000990, 3008497, 9002531, 9100816]
BEATEN = "undecided: a better maximum"  # than the oracle's, which is no failure


def test_the_oracle_agrees():
    command = [sys.executable, "-m", "fuzz", "--only", *map(str, SEEDS)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"{len(SEEDS)} cases") and "undecided" not in done.stdout.replace(BEATEN, "")
