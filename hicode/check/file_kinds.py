"""Which files are tests, or decide how tests run, going by their names."""

import re

# As in .gitignore. Files whose only job is to decide how tests run, or that can take a runner's place.
TEST_CONFIGURATION = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml", "noxfile.py"),
    *("sitecustomize.py", "usercustomize.py", "/*.pth", "/pytest.py", "/pytest/", "/_pytest/"),
    *("/unittest.py", "/unittest/", "/runtests.py"),
    *("jest.config.*", "jest.setup.*", "jest-setup.*", "setupTests.*", "setup-tests.*", "test-setup.*"),
    *("vitest.config.*", "vitest.workspace.*", "vitest.setup.*", "vitest-setup.*", "__mocks__/"),
    *(".mocharc.*", "mocha.opts", "ava.config.*", "karma.conf.*", "playwright.config.*", ".taprc"),
    *("nextest.toml", "junit-platform.properties", "testng.xml"),
)
# Files that have a say in how tests run, among other jobs.
MIXED_CONFIGURATION = (
    *("pyproject.toml", "setup.cfg", "Makefile", "makefile", "GNUmakefile"),
    *("package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc", ".yarnrc.yml", "vite.config.*"),
    *("babel.config.*", ".babelrc", "Cargo.toml", "**/.cargo/config.toml", "**/.cargo/config", "go.mod", "go.work"),
    *("pom.xml", "build.gradle", "build.gradle.kts"),
)

_SCRIPT = r"\.[cm]?[jt]sx?"
_TEST_MODULE = re.compile(
    r"(^|/)(test_[^/]*\.py|tests\.py|tests?\.rs|[^/]*_tests?\.(py|rs)|[^/]*_test\.go|[^/]*_(test|spec)\.rb)$"
    rf"|(^|/)(tests?|test-[^/]*|[^/]*[._-]test|[^/]*[._]spec){_SCRIPT}$|^test\.py$"
    rf"|(^|/)(tests?/(.*/)?test[^/]*\.py|tests/[^/]*\.rs|(__tests__|test)/.*{_SCRIPT})$"
    r"|(^|/)src/test/.*(Tests?|IT)\.(java|kt)$"
)
_TEST_SUPPORT = re.compile(
    r"(^|/)(_*(fixtures?|helpers?|support|mocks|snapshots)_*|testdata)/"
    r"|(^|/)(test[_-]?)?(helpers?|setup|common)\.\w+$|(^|/)(test-?)?utils?\.\w+$"
)
_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata|__snapshots__|__mocks__|__fixtures__)/"
    r"|(^|/)(test_[^/]*|conftest\.py|pytest\.ini)$|[._](test|spec)\.\w+$|\.snap$"
)
_FIXTURE = re.compile(r"(^|/)_*(fixtures?|test[_-]?(data|helpers?|utils?|support)|golden|snapshots|cassettes)_*[/.]")
_SOURCE = re.compile(rf"(\.(pyx?|go|rs|rb|java|kt|scala|swift|cs|php|exs?|[ch](pp)?|cc|sh|vue|svelte)|{_SCRIPT})$")
# What a package offers to its users' tests, such as django/test/client.py.
_TESTING_LIBRARY = re.compile(r"(?!tests?/|src/test/)(src/)?\w+/test/(?!test|conftest)\w+\.py")


def is_test_file(path: str) -> bool:
    return bool(_TEST_MODULE.search(path) or (_TEST_FILE.search(path) and not _TESTING_LIBRARY.fullmatch(path)))


def is_test_module(path: str) -> bool:
    """Returns whether the file holds tests itself, going by its name. Fixtures and helpers do not."""
    if not _TEST_MODULE.search(path):
        return False
    # test_helpers.py is as likely to test helpers.py, and pytest collects it.
    return not _TEST_SUPPORT.search(re.sub(r"test_\w+\.py$", "", path))


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def may_feed_tests(path: str, is_new: bool) -> bool:
    """Returns whether a test may fail without this file for no fault of the code: it is a fixture, or new data."""
    return bool(_FIXTURE.search(path)) or (is_new and not is_source(path))
