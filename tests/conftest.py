import gc
import os
import socket
import sys

import pytest
from helpers import CALC, CALC_TESTS, CHECKOUT, Hicode, git, write
from hypothesis import settings
from tools.testing.scripted import Server
from tools.testing.strict_wires import Anthropic

from hicode.models.providers import PROVIDERS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
GIT_CONFIG = f"""[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
templateDir = "{CHECKOUT}/tests/fixtures/git-template"
[maintenance]
auto = false  # one process fewer for each commit
"""
gc.set_threshold(200_000, 20, 20)  # as hicode's own start does


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    """Leaves out the slow tests, unless --all or a path asks for them."""
    if not config.getoption("--all") and config.args_source != config.ArgsSource.ARGS:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_runtest_setup():
    gc.collect()
    gc.freeze()  # or the collector walks through every SDK's classes again and again


@pytest.fixture(scope="session")
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(autouse=True)
def own_environment(request, tmp_path, tmp_path_factory, monkeypatch, closed_port):
    """No test sees the user's keys, settings, sessions or git configuration."""
    for name in list(os.environ):
        if name.startswith(("HICODE_", "GIT_", "PYTEST_", "XDG_")) or name.endswith(
            ("_API_KEY", "_BASE_URL", "_ENDPOINT", "_AUTH_TOKEN")
        ):
            monkeypatch.delenv(name)
    write(tmp_path, {"gitconfig": GIT_CONFIG})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("HICODE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude-home"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex-home"))
    if not request.node.get_closest_marker("slow"):  # slow tests need the toolchains and caches that are there
        monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "no-tokenizer"))
    for provider in PROVIDERS.values():  # nor finds a model server that the user has running
        if provider.owner:
            monkeypatch.setenv(provider.urls[0], f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("HICODE_NO_SKILLS", "1")  # those in the user's home
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # our plugins would triple a nested pytest's cost
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])


@pytest.fixture(autouse=True)
def no_certificates(request, tmp_path, monkeypatch):
    """Each HTTP client would spend 30 ms on loading them. Only slow tests, which may install packages, need any."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "repo"
    write(folder, {"notes.txt": "one\ntwo\nthree\n"})
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
    return folder


@pytest.fixture
def buggy(repo):
    write(repo, {"calc.py": CALC, "test_calc.py": CALC_TESTS})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add calc")
    return repo


@pytest.fixture
def server():
    with Server() as running:
        running.wires["/messages"] = Anthropic()
        yield running
    assert running.refusals == []


@pytest.fixture
def hicode(repo, server, capfd):
    return Hicode(repo, server, capfd)


@pytest.fixture
def cold_cache(monkeypatch):
    """Makes every fold free, so that a test sees what one leaves, whether or not it would pay."""
    monkeypatch.setattr("hicode.agent.caching.Cache.is_warm", lambda cache: False)
