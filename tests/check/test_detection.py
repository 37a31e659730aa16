import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import CALC, CALC_TESTS, FIX, write

from hicode.check.detection import detect_check, hint_for
from hicode.check.file_kinds import is_test_file, is_test_module
from hicode.workspace.location import Location
from hicode.workspace.process.activation import activation, outside_environments

PROGRAMS = "python pytest uv poetry tox npm pnpm yarn cargo go make java"
PROJECT = '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.11"\n'
UV = {"pyproject.toml": PROJECT, "uv.lock": "", "tests/test_a.py": ""}
GROUP = PROJECT + '[dependency-groups]\nlint = ["ruff"]\ndev = ["pytest>=8"]\n'
EXTRA = PROJECT + '[project.optional-dependencies]\nall = ["pytest"]\ntesting = ["pytest-cov"]\n'
POETRY = {"pyproject.toml": "[tool.poetry]\n", "poetry.lock": "", "tests/test_a.py": ""}
DJANGO = {"manage.py": "import django", "shop/tests/test_a.py": ""}
VENV = {".venv/bin/python": ""}
TOX = {"tox.ini": "[testenv]\ncommands = pytest\n", "tests/test_a.py": ""}
JEST = '{"scripts": {"test": "jest"}}'
NEEDS_JEST = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}}'
MEMBERS = {"package.json": '{"workspaces": ["packages/*"]}', "packages/a/package.json": JEST, "node_modules/x": ""}


@pytest.fixture(autouse=True)
def no_environment_is_active(monkeypatch, tmp_path):
    for name in ("VIRTUAL_ENV", "CONDA_DEFAULT_ENV", "UV_PROJECT_ENVIRONMENT", "POETRY_VIRTUALENVS_CREATE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("POETRY_CACHE_DIR", str(tmp_path / "poetry"))


def look(repo, files, inside="", without=""):
    programs = repo.parent / "programs"
    write(repo, files)
    write(programs, {name: "" for name in PROGRAMS.split() if name not in without.split()})
    for program in programs.iterdir():
        program.chmod(0o755)
    location = Location.find(repo / inside)
    return detect_check(location, str(programs)), hint_for(location, str(programs))


@pytest.mark.parametrize(
    ("files", "inside", "without", "expected"),
    [
        (UV | {"pyproject.toml": GROUP}, "", "", "uv run --frozen --group dev python -m pytest"),
        (UV | {"pyproject.toml": EXTRA}, "", "python", "uv run --frozen --extra testing python -m pytest"),
        (UV | VENV | {"pyproject.toml": GROUP}, "", "", "python -m pytest"),
        (UV | VENV | {"pyproject.toml": GROUP}, "", "pytest", "uv run --frozen --group dev python -m pytest"),
        (UV | {"pyproject.toml": "["}, "", "", "uv run --frozen --with pytest python -m pytest"),
        (UV | {"tests/test_a.py": CALC_TESTS}, "", "", "uv run --frozen python -m unittest discover -s tests"),
        (
            UV | {"pyproject.toml": GROUP + "[tool.uv.workspace]\n", "a/pyproject.toml": PROJECT, "a/test_a.py": ""},
            "a",
            "",
            "uv run --frozen --all-packages --group dev python -m pytest",
        ),
        (UV | {"a/pyproject.toml": PROJECT, "a/test_a.py": ""}, "a", "", "python -m pytest"),
        (POETRY | {"poetry.toml": "virtualenvs.create = false"}, "", "", "python -m pytest"),
        (TOX, "", "", "python -m pytest"),
        (TOX, "", "pytest", "tox -e py"),
        ({"package.json": JEST, "yarn.lock": ""}, "", "", "yarn test"),
        ({"a/package.json": NEEDS_JEST, "pnpm-lock.yaml": "", "node_modules/x": ""}, "a", "", "pnpm test"),
        ({"a/package.json": JEST, "package.json": '{"packageManager": "yarn@4.1.0"}'}, "a", "", "yarn test"),
        ({"package.json": NEEDS_JEST, "yarn.lock": "", ".pnp.cjs": ""}, "", "", "yarn test"),
        ({"package.json": NEEDS_JEST, "yarn.lock": "", "node_modules/x": ""}, "", "yarn", "npm test"),
        (MEMBERS, "", "", "npm test --workspaces --if-present"),
        (MEMBERS | {"pnpm-workspace.yaml": ""}, "", "", "pnpm --recursive --no-bail test"),
        (MEMBERS | {"yarn.lock": "__metadata:\n"}, "", "", "yarn workspaces foreach --all run test"),
        ({"Cargo.toml": '[workspace]\nmembers = ["a"]\n'}, "", "", "cargo test --workspace"),
        ({"go.work": "use (\n\t.\n\t./a // x\n)\nuse ./b/c\n"}, "", "", "go test ./... ./a/... ./b/c/..."),
        (DJANGO, "", "", "python manage.py test"),
        (DJANGO | {"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = a"}, "", "", "python -m pytest"),
        ({"tests/runtests.py": "", "tests/test_a.py": ""}, "", "", "python tests/runtests.py"),
        ({"test_a.py": "", "Makefile": "test:\n\tMODE=test pytest\n"}, "", "", "make test"),
        ({"test_a.py": "", "Makefile": "test: export MODE = test\ntest:\n\tpytest\n"}, "", "", "make test"),
        ({"test_a.py": "", "Makefile": "RUN = MODE=test pytest\ntest:\n\t$(RUN)\n"}, "", "", "make test"),
        ({"test_a.py": "", "Makefile": "RUN = pytest\ntest:\n\t$(RUN)\n"}, "", "", "python -m pytest"),
        ({"test_a.py": "", "Makefile": "tests:\n\tMODE=test pytest\n"}, "", "", "make tests"),
        ({"go.mod": "", "Makefile": "test: unit\nunit:\n\tTZ=UTC go test\n"}, "", "", "make test"),
        ({"test_a.py": "", "Makefile": "test:\n\tpytest\nrun:\n\tA=b app\n"}, "", "", "python -m pytest"),
        ({"test_a.py": "", "Makefile": "test:\n\tpython -m pytest -m 'not net'\n"}, "", "", "make test"),
        ({"test_a.py": "", "Makefile": "test:\n\tpython -m pytest -q\n"}, "", "", "python -m pytest"),
        ({"gradlew": ""}, "", "", "./gradlew test"),
        ({"pom.xml": "", "mvnw": ""}, "", "", "./mvnw test"),
        ({"Cargo.toml": "", "tests/test_cli.py": "", "pyproject.toml": "[tool.ruff]\n"}, "", "", "cargo test"),
        ({"package.json": JEST, "tests/test_a.py": "", "pyproject.toml": PROJECT}, "", "", "python -m pytest"),
        ({"pyproject.toml": PROJECT, "src/calc/tests/test_a.py": ""}, "", "", "python -m pytest"),
    ],
)
def test_the_projects_own_way(repo, files, inside, without, expected):
    assert look(repo, files, inside, without) == (expected, "")


@pytest.mark.parametrize(
    ("files", "without", "expected"),
    [
        (TOX, "pytest tox", "need tox"),
        (UV, "pytest uv", "need uv"),
        (POETRY, "", "`poetry install`"),
        ({"go.mod": ""}, "go", "need go"),
        ({"package.json": NEEDS_JEST, "pnpm-lock.yaml": "", "test_x.py": ""}, "", "`pnpm install`"),
        ({"package.json": NEEDS_JEST, "pnpm-lock.yaml": ""}, "pnpm", "need pnpm"),
        ({"api/setup.py": "", "api/tests/test_a.py": "", "apps/web/package.json": JEST}, "", "(api, apps/web)"),
    ],
)
def test_a_hint_where_there_is_no_check(repo, files, without, expected):
    command, hint = look(repo, files, without=without)
    assert command is None and expected in hint


def test_no_hint_where_nothing_was_seen(repo):
    assert look(repo, {"package.json": "[]", "node_modules/a/package.json": JEST}) == (None, "")


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("tests/test_helpers.py app/tests.py a_test.go src/tests.rs tests/parse.rs test.js a.spec.tsx", (True, True)),
        ("test/parse.js src/__tests__/a.ts pkg/test/test_a.py src/test/java/ATest.java", (True, True)),
        ("conftest.py tests/helpers.py test/util.py a/testdata/x.go __snapshots__/a.test.js.snap", (True, False)),
        ("tests/fixtures/test_a.py test/helpers/a.js test/setup.js tests/util/mod.rs tests/a.sql", (True, False)),
        ("django/test/client.py src/werkzeug/test.py latest.js contest.py testing.go", (False, False)),
    ],
)
def test_which_files_are_tests(paths, expected):
    assert {path: (is_test_file(path), is_test_module(path)) for path in paths.split()} == dict.fromkeys(
        paths.split(), expected
    )


def test_uvs_environment_elsewhere(repo, tmp_path, monkeypatch):
    write(tmp_path, {"env/bin/python": ""})
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", str(tmp_path / "env"))
    location = Location.find(repo)
    assert (activation(location), outside_environments(location)) == ({}, [])
    write(repo, UV | VENV)
    assert activation(location)["VIRTUAL_ENV"] == str(tmp_path / "env")
    assert outside_environments(location) == [tmp_path / "env"]


def run(folder, program, *arguments):
    if not shutil.which(program) or subprocess.run([program, "--version"], capture_output=True).returncode:
        pytest.skip(f"needs {program}")
    return subprocess.run([program, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.slow
def test_a_fresh_clone_with_the_real_uv(hicode, repo, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    tests = CALC_TESTS + f"\nimport sys\nassert sys.prefix != {sys.prefix!r}\n"
    write(repo, {"pyproject.toml": PROJECT, "calc.py": CALC, "test_calc.py": tests})
    run(repo, "uv", "lock")
    lock = (repo / "uv.lock").read_text()
    assert hicode.run([FIX, "Done."]).result["outcome"] == "verified"
    assert (repo / "uv.lock").read_text() == lock


@pytest.mark.slow
def test_the_real_poetrys_environment_is_found(repo):
    write(repo, {"pyproject.toml": PROJECT, "poetry.lock": ""})
    run(repo, "poetry", "env", "use", sys.executable)
    venv = run(repo, "poetry", "env", "info", "--path")
    assert activation(Location.find(repo))["VIRTUAL_ENV"] == venv
    assert list(map(str, outside_environments(Location.find(repo)))) == [venv]


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["pnpm", "yarn"])
def test_the_real_package_manager_runs_the_check(repo, manager):
    script = "case $npm_config_user_agent in " + manager + "*) ;; *) exit 1;; esac"
    write(repo, {"check.sh": script, "package.json": json.dumps({"scripts": {"test": "sh check.sh"}})})
    run(repo, manager, "install")
    command = detect_check(Location.find(repo), os.environ["PATH"])
    assert subprocess.run(command, shell=True, cwd=repo).returncode == 0
