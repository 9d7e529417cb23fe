"""A folder of the host that a test fills, and runs the real programs in."""

import os
import subprocess

TIMEOUT = 60  # seconds


class HostFolder:
    """Its parent is the programs' HOME."""

    def __init__(self, path):
        self.path, self.home = path, path.parent

    def write(self, path, data=b""):
        (self.path / path).parent.mkdir(parents=True, exist_ok=True)
        (self.path / path).write_bytes(data)

    def touch(self, paths):
        for path in paths.split():
            self.write(path)

    def run(self, *command, input=""):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LC_ALL": "C.UTF-8"}
        env["GIT_CONFIG_NOSYSTEM"] = "1"
        options = {"cwd": self.path, "env": env, "timeout": TIMEOUT, "encoding": "utf-8"}
        return subprocess.check_output(command, input=input, **options)
