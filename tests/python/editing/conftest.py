import pytest
from command import Command


@pytest.fixture
def ferrule_command(cli, tmp_path, monkeypatch):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command(cli)
