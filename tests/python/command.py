"""Runs the `ferrule` command."""

import json
import subprocess


class Command:
    def __init__(self, program):
        self.program = program

    def call(self, line, status=0):
        done = subprocess.run(
            [self.program, *line.split()], capture_output=True, text=True, timeout=600, check=False
        )
        assert done.returncode == status, done.stderr
        return done

    def text(self, line):
        return self.call(line).stdout

    def json(self, line):
        return json.loads(self.text(f"{line} --json"))

    def error(self, line, status):
        done = self.call(line, status)
        assert not done.stdout
        assert "error: " in done.stderr
        return done.stderr
