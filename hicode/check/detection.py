"""Finds the command that runs a project's tests."""

import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hicode.errors import UsageError
from hicode.text.files import read_leniently
from hicode.workspace.location import Location
from hicode.workspace.process.activation import poetry_setting, toml_at, virtual_environment

_PYTEST_SECTIONS = {"pyproject.toml": "[tool.pytest", "setup.cfg": "[tool:pytest]", "tox.ini": "[pytest]"}
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini")
_MANIFESTS = (*_PYTHON_MANIFESTS, "package.json", "Cargo.toml", "go.mod", "pom.xml", "gradlew")
_LOCKS = {"pnpm-lock.yaml": "pnpm", "pnpm-workspace.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}
_SETS_UP = re.compile(
    r"(?<![\w-])([A-Z_][A-Z\d_]* ?[:?+]?=|export )|\s--(ds|settings|env-file)\b|\.env\b|\bmanage\.py test"
    r"|\bpytest\b.*\s(-[cmkpo]\b|--(ignore|deselect|import-mode)\b)"
)
_NOT_OURS = {"node_modules", "venv", "vendor", "third_party", "target", "build", "dist", "docs", "examples"}


def detect_check(location: Location, search_path: str) -> str | None:
    """Finds the test command of the nearest project at or above the working folder."""
    found = _find(location, search_path)
    return found if isinstance(found, str) else None


def hint_for(location: Location, search_path: str) -> str:
    """Returns a sentence for the user, if there is no check although there seem to be tests."""
    found = _find(location, search_path)
    if found:
        return found.text if isinstance(found, _Hint) else ""
    names = [location.shown(folder) for folder in _projects_below(location.cwd)]
    if not names:
        return ""
    listed = ", ".join(names[:5]) + ", …" * (len(names) > 5)
    return f"There are projects in subfolders ({listed}): start in one with -C, or name a check with --verify."


@dataclass(frozen=True)
class _Hint:
    text: str


_Found = str | _Hint | None


def _find(location: Location, search_path: str) -> _Found:
    folders = location.folders()
    for index, folder in enumerate(folders):
        found = _Project(folders[index:], search_path, virtual_environment(location)).check()
        if isinstance(found, str) and folder != location.cwd:
            return f"cd {shlex.quote(location.shown(folder))} && {found}"
        if found:
            return found
    return None


class _Project:
    def __init__(self, folders: list[Path], search_path: str, venv: Path | None) -> None:
        self._folder = folders[0]
        self._folders = folders  # up to the root, where a workspace may keep the lock file
        self._search_path = search_path
        self._venv = venv

    def check(self) -> _Found:
        """Returns the first test command that fits the project, or else the first hint."""
        others = [self._node(), self._cargo(), self._go(), self._java()]
        # A stray test script, or a linter's settings, do not make a Python project of another language's.
        declared = self._has("setup.py", "requirements.txt", "tox.ini") or self._configures_pytest()
        declared |= bool(re.search(r"^\[(project|tool\.poetry|tool\.uv)\b", self._text("pyproject.toml"), re.MULTILINE))
        python = self._python() if declared or not any(others) else None
        own = [self._make() if self._make_sets_things_up() else None, self._python_script()]
        found = [each for each in (*own, python, *others, self._make()) if each]
        return min(found, key=lambda each: isinstance(each, _Hint), default=None)

    def _python_script(self) -> _Found:
        """Finds Django's or another script that sets the tests up, unless pytest has been taught to."""
        scripts = [name for name in ("runtests.py", "tests/runtests.py") if self._has(name)]
        scripts += ["manage.py test"] * ("django" in self._text("manage.py").lower())
        settings = "".join(map(self._text, (*_PYTEST_SECTIONS, "pytest.ini", "pytest.toml", "conftest.py")))
        knows_django = re.search(
            r"DJANGO_SETTINGS_MODULE|--ds\b|django\.setup|settings\.configure|pytest.django", settings
        )
        if not scripts or (self._configures_pytest() and (knows_django or "manage.py test" not in scripts)):
            return None
        if not self._venv and self._nearest("uv.lock"):
            return self._with("uv", f"uv run --frozen python {scripts[0]}")
        python = "python" if self._installed("python") else "python3"
        return self._with(python, f"{python} {scripts[0]}")

    def _make_sets_things_up(self) -> bool:
        """Says whether `make test` gives the tests a variable or settings, which a bare runner would lack."""
        text = self._makefile()

        def rules(target: str) -> list[tuple[str, str]]:
            return re.findall(rf"(?m)^{re.escape(target)}[ \t]*:(?!=)(.*)((?:\n(?:\t.*|#.*|$))*)", text)

        own = rules(self._make_target())
        needed = [rule for head, _ in own for word in head.partition("#")[0].split() for rule in rules(word)]
        recipe = "\n".join(head.partition("#")[0] + body for head, body in own + needed)
        variables = dict(re.findall(r"(?m)^(\w+)[ \t]*[:?]?=(.*)", text))
        recipe = re.sub(r"\$[({](\w+)[)}]", lambda used: variables.get(used[1], used[0]), recipe)
        exports = re.search(r"(?m)^(export\b|\.EXPORT_ALL_VARIABLES)", text)
        return bool(own and "docker" not in recipe and (exports or _SETS_UP.search(recipe)))

    def _python(self) -> _Found:
        test, configured = self._python_test(), self._configures_pytest()
        tox = self._has("tox.toml") or "[testenv" in self._text("tox.ini")
        tox |= "[tool.tox" in self._text("pyproject.toml")
        if not (test or configured):
            return self._tox() if tox else None
        unittest = test if test and not configured and "unittest" in _text(test) else None
        project = self._nearest("pyproject.toml")
        python = self._installed("python") or self._installed("python3")
        has_pytest = bool(python and Path(python).with_name("pytest").exists())
        # An environment that is ready is used as it is: a package manager might change it, or need the network.
        if project and not (self._venv and has_pytest):
            if (lock := self._uv_root(project)) and self._installed("uv"):
                return self._uv(project, lock, unittest)
            if (project / "poetry.lock").is_file() and self._installed("poetry") and self._poetry_is_bare(project):
                return _Hint("Poetry has no environment for this project yet: run `poetry install` to get a check.")
        name = Path(python or "python").name
        if has_pytest:
            return f"{name} -m pytest"
        if python and unittest:
            return self._unittest(name, unittest)
        if tox:
            return self._tox()
        if self._installed("pytest"):
            return "pytest"
        return _missing("uv" if self._nearest("uv.lock") else "pytest")

    def _python_test(self) -> Path | None:
        patterns = ["test_*.py", "*_test.py", "tests/**/test*.py", "test/**/test*.py", "tests/**/*_test.py"]
        own = next((path for pattern in patterns for path in self._folder.glob(pattern)), None)
        if own:
            return own
        # Where there is no manifest, the tests of a project further down are that project's business.
        whole = self._has(*_PYTHON_MANIFESTS)
        folders = [each for each in _subfolders(self._folder) if whole or not _is_project(each)]
        folders += [each for folder in folders if whole for each in _subfolders(folder)]
        return next((path for folder in folders for path in folder.glob("tests/test*.py")), None)

    def _configures_pytest(self) -> bool:
        sections = any(section in self._text(name) for name, section in _PYTEST_SECTIONS.items())
        return sections or self._has("pytest.ini", "pytest.toml", "conftest.py")

    def _unittest(self, python: str, test: Path) -> str:
        # Discovery does not enter a folder that is no package.
        loose = [name for name in ("tests", "test") if any(self._folder.glob(f"{name}/test*.py"))]
        starts = [f" -s {name}" for name in loose if not self._has(f"{name}/__init__.py")]
        if test.parent == self._folder or not starts:
            starts.insert(0, "")
        return " && ".join(f"{python} -m unittest discover{start}" for start in starts)

    def _uv_root(self, project: Path) -> Path | None:
        lock = self._nearest("uv.lock")
        return lock if lock and (lock == project or _is_uv_workspace(lock)) else None

    def _uv(self, project: Path, root: Path, unittest: Path | None) -> str:
        # --frozen leaves the lock file alone, and `uv run` removes no package.
        run = "uv run --frozen --all-packages" if _is_uv_workspace(root) else "uv run --frozen"
        if options := _options_for_pytest(project) or _options_for_pytest(root):
            return f"{run}{options[0]} python -m pytest"
        if '\nname = "pytest"' in _text(root / "uv.lock"):
            return f"{run} python -m pytest"
        if unittest:
            return self._unittest("python" if self._venv else f"{run} python", unittest)
        return f"{run} --with pytest python -m pytest"

    def _poetry_is_bare(self, project: Path) -> bool:
        conda = os.environ.get("CONDA_DEFAULT_ENV", "base") != "base"
        uses_system = poetry_setting(project, "virtualenvs", "create").lower() in ("false", "0")
        return not (self._venv or os.environ.get("VIRTUAL_ENV") or conda or uses_system)

    def _tox(self) -> _Found:
        return self._with("tox", "tox -e py")  # one Python, not every one that the project supports

    def _node(self) -> _Found:
        if not self._has("package.json"):
            return None
        manifest, manager = _package(self._folder), self._node_manager()
        script = _test_script(self._folder)
        workspace = manifest.get("workspaces") or self._has("pnpm-workspace.yaml")
        if script:
            command = f"{manager} test"
        elif not (workspace and any(map(_test_script, _projects_below(self._folder)))):
            return None
        elif manager == "pnpm":
            command = "pnpm --recursive --no-bail test"
        elif manager == "yarn" and "__metadata:" in self._text("yarn.lock"):
            command = "yarn workspaces foreach --all run test"
        else:  # Yarn 1 would stop at a package that has no tests
            command = "npm test --workspaces --if-present"
        needs = manifest.get("dependencies") or (manifest.get("devDependencies") and not script.startswith("node "))
        installed = self._nearest("node_modules") or self._nearest(".pnp.cjs")
        if (needs or not script) and not installed and self._installed(manager):
            return _Hint(f"The project's packages are not installed: run `{manager} install` to get a check.")
        if script and manager not in script and self._nearest("node_modules") and not self._installed(manager):
            return self._with("npm", "npm test")
        return self._with(command.split()[0], command)

    def _node_manager(self) -> str:
        for folder in self._folders:
            named = str(_package(folder).get("packageManager")).partition("@")[0]
            if named in _LOCKS.values():
                return named
            for lock, manager in _LOCKS.items():
                if (folder / lock).is_file():
                    return manager
        return "npm"

    def _cargo(self) -> _Found:
        if not self._has("Cargo.toml"):
            return None
        workspace = toml_at(self._folder / "Cargo.toml", "workspace")
        every = isinstance(workspace, dict) and "members" in workspace and "default-members" not in workspace
        return self._with("cargo", "cargo test --workspace" if every else "cargo test")

    def _go(self) -> _Found:
        # ./... does not cross into another module.
        modules = re.findall(r'^\s*(?:use\s+)?"?(\.(?:/[\w./-]*)?)"?\s*(?://.*)?$', self._text("go.work"), re.MULTILINE)
        packages = [f"{module.rstrip('/')}/..." for module in modules or ["."] * self._has("go.mod")]
        return self._with("go", f"go test {' '.join(packages)}") if packages else None

    def _java(self) -> _Found:
        if self._has("gradlew"):
            return self._with("java", "./gradlew test")
        if self._has("pom.xml"):
            return self._with("java", "./mvnw test") if self._has("mvnw") else self._with("mvn", "mvn test")
        return None

    def _make(self) -> _Found:
        return self._with("make", f"make {target}") if (target := self._make_target()) else None

    def _make_target(self) -> str:
        targets = re.findall(r"(?m)^(\w+)\s*:(?!=)", self._makefile())
        return next((each for each in ("test", "tests", "check") if each in targets), "")

    def _makefile(self) -> str:
        """Returns the text of the file that make would read, with continued lines joined."""
        texts = filter(None, map(self._text, ("GNUmakefile", "makefile", "Makefile")))
        return next(texts, "").replace("\\\n", " ")

    def _with(self, program: str, command: str) -> _Found:
        return command if self._installed(program) else _missing(program)

    def _installed(self, program: str) -> str | None:
        return shutil.which(program, path=self._search_path)

    def _has(self, *names: str) -> bool:
        return any((self._folder / name).is_file() for name in names)

    def _nearest(self, name: str) -> Path | None:
        return next((folder for folder in self._folders if (folder / name).exists()), None)

    def _text(self, name: str) -> str:
        return _text(self._folder / name)


def _missing(program: str) -> _Hint:
    return _Hint(
        f"The project's tests need {program}, which is not installed: install it, or name a check with --verify."
    )


def _is_uv_workspace(folder: Path) -> bool:
    return toml_at(folder / "pyproject.toml", "tool", "uv", "workspace") is not None


def _options_for_pytest(project: Path) -> list[str]:
    """Returns each option that would have uv install pytest, the likeliest first."""
    options = []
    for flag, keys in (("--group", ["dependency-groups"]), ("--extra", ["project", "optional-dependencies"])):
        table = toml_at(project / "pyproject.toml", *keys)
        if isinstance(table, dict):
            options += [f" {flag} {shlex.quote(name)}" for name in table if re.search(r"'pytest\b", str(table[name]))]
    return sorted(options, key=lambda option: ("test" not in option, "dev" not in option))


def _package(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(_text(folder / "package.json"))
    except ValueError:
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _test_script(folder: Path) -> str:
    scripts = _package(folder).get("scripts")
    script = scripts.get("test") if isinstance(scripts, dict) else None
    return script if isinstance(script, str) and "no test specified" not in script else ""


def _projects_below(top: Path) -> list[Path]:
    """Finds the projects up to two levels below a folder, as in packages/core."""
    near = _subfolders(top)
    far = [each for folder in near if not _is_project(folder) for each in _subfolders(folder)]
    return sorted(filter(_is_project, near + far))


def _is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _MANIFESTS)


def _subfolders(folder: Path) -> list[Path]:
    """Lists the first few subfolders only, since the folder may be a home or full of data."""
    _, names, _ = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(names) if name[0] != "." and name not in _NOT_OURS][:50]


def _text(path: Path) -> str:
    try:
        return read_leniently(path) if path.is_file() else ""
    except UsageError:
        return ""
