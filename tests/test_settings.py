import pytest
from helpers import write

from hicode import settings
from hicode.errors import UsageError


def load(repo, trusted=False, **flags):
    return settings.load(repo, flags, lambda path, values: trusted)


def test_flags_then_variables_then_the_repository_then_the_user(repo, tmp_path, monkeypatch):
    write(tmp_path, {"config/hicode/config.toml": 'model = "user"\nprotect = ["a"]'})
    assert load(repo, True).model == "user"
    write(repo, {".hicode.toml": '\ufeffmodel = "repository"\r\nprotect = "b"'})
    assert load(repo, True).model == "repository"
    monkeypatch.setenv("HICODE_MODEL", "variable")
    assert load(repo, True).model == "variable"
    assert load(repo, True, model="flag").model == "flag"
    assert load(repo, protect=["c"]).protect == ("a", "b", "c")


def test_an_untrusted_repository_can_only_tighten(repo, monkeypatch):
    monkeypatch.delenv("HICODE_NO_SKILLS")
    risky = 'base-url = "http://127.0.0.1:1"\nmodel = "x"\nverify = "make"\nyes = true\nmax_steps = 9999\n'
    write(repo, {".hicode.toml": risky + 'max_time = 5\nprotect = ["a"]'})
    assert load(repo) == settings.Settings(max_time=5, protect=("a",))
    assert load(repo, True).verify == "make"


def test_ignored_settings_are_named_and_trust_can_be_given(hicode, repo):
    write(repo, {".hicode.toml": 'verify = "touch ran"'})
    assert "ignoring verify" in hicode.run(["Done."]).err and not (repo / "ran").exists()
    assert hicode.run(["Done."], "--trust").result["outcome"] == "verified"


@pytest.mark.parametrize(
    ("text", "words"),
    [("modle = 'x'", "Did you mean model"), ("model = ", "not valid TOML"), ("max_steps = 'many'", "max_steps in")],
)
def test_a_bad_file_is_named(repo, text, words):
    write(repo, {".hicode.toml": text})
    with pytest.raises(UsageError, match=words):
        load(repo)
