"""Runs commands in the test's process, which saves the start-up of one for each."""

import json
from typing import NamedTuple

from typer.testing import CliRunner

from spkstream.cli import create_app
from spkstream.errors import SpkstreamError


class Outcome(NamedTuple):
    status: int
    output: str
    error: str


class CommandRunner:
    def __init__(self, installation, monkeypatch):
        self.installation, self._app = installation, create_app()
        monkeypatch.chdir(installation.directory)

    def invoke(self, *arguments, stdin=None):
        env = self.installation.env | {"SPKSTREAM_CONFIG": None}
        result = CliRunner().invoke(self._app, list(map(str, arguments)), stdin, env)
        if isinstance(result.exception, SpkstreamError):
            return Outcome(1, result.stdout, str(result.exception))
        if result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        return Outcome(result.exit_code, result.stdout, result.stderr)

    def run(self, *arguments):
        outcome = self.invoke(*arguments)
        assert outcome.status == 0, outcome.error
        return outcome.output

    def run_json(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").splitlines()]

    def run_failing(self, *arguments):
        outcome = self.invoke(*arguments)
        assert outcome.status != 0
        return outcome.error
