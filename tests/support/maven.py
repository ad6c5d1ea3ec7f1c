"""Jars from Maven artifacts, kept in the user's cache folder."""

import fcntl
import hashlib
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from tests.support.process import program

_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


def class_path(pom):
    """A class path with the runtime dependencies of this POM. The first call downloads them."""
    cache = platformdirs.user_cache_path("anomaly-monitor-dev", ensure_exists=True)
    folder = cache / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:16]}"
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two Mavens at once can spoil their repository
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                jars = Path(scratch, "jars")
                options = ["-DincludeScope=runtime", f"-DoutputDirectory={jars}"]
                subprocess.run([program("mvn"), "-B", "-q", "-f", pom, _COPY, *options], check=True)
                jars.rename(folder)
    return str(folder / "*")
