"""AWS's Random Cut Forest, from its Maven artifact."""

import subprocess
from pathlib import Path

from tests.support.maven import class_path
from tests.support.process import program

WARM_UP = 600
_HERE = Path(__file__).parent


def random_cut_forest(rows):
    """Points per CPU-second, once the forests' samples are full and the JVM has compiled its code."""
    jars = class_path(_HERE / "random_cut_forest.pom.xml")
    command = [program("java"), "-XX:+UseSerialGC", "-cp", jars, _HERE / "TimeRandomCutForest.java"]
    shape = map(str, (*rows.shape, WARM_UP))
    done = subprocess.run(
        [*command, *shape], input=rows.astype(">f8").tobytes(), stdout=subprocess.PIPE, check=True
    )
    return rows[WARM_UP:].size / float(done.stdout)
