"""Made-up credentials in a made-up home."""

import json
import shutil
import subprocess

import pytest
from helpers import edit, git, shell, slow_case, write
from test_sandbox import kind, outside  # noqa: F401
from tools.testing.scripted import call

from hicode.settings import Settings
from hicode.text.strings import clip, one_line
from hicode.workspace.location import Location
from hicode.workspace.process.approval import Answer, Approval
from hicode.workspace.secrets import Secrets

TOKEN, OTHER = "tok_4eC39HqLyjWDarjtT1zdp7dc", "zz9Plural8Z7Alpha6Quux5Corge"
ENV = f"DEBUG=true\nAPI_TOKEN={TOKEN}\nDB_PASSWORD=sunshine\n"
sandboxed = pytest.mark.usefixtures("kind")


@pytest.fixture(autouse=True)
def home(request, monkeypatch, repo):
    folder = request.getfixturevalue("outside")
    write(folder, {".ssh/work": "pretend key\n", ".ssh/known_hosts": "a host\n", ".pgpass": "pretend login\n"})
    write(folder, {".npmrc": f"//registry.example/:_authToken={OTHER}\n"})
    write(repo, {".gitignore": ".env\nprivate/\n", ".env": ENV})
    monkeypatch.setenv("HOME", str(folder))
    return folder


def everything(run, hicode, tmp_path):
    stored = [path.read_text() for path in (tmp_path / "state").glob("workspaces/*/sessions/**/*.*")]
    return "\n".join([*stored, run.out, run.err, json.dumps(hicode.server.requests)])


def test_values_reach_neither_the_model_nor_the_log_but_commands_have_them(hicode, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_madeUp0123456789")
    script = [
        call("read", path=".env"),
        shell("cat .env ~/.npmrc; seq 9999; echo $GITHUB_TOKEN; . ./.env; echo ${#GITHUB_TOKEN} ${#API_TOKEN}"),
        call("grep", pattern="TOKEN", path=".env"),
        "Done.",
    ]
    run = hicode.run(script, task=f"why is {TOKEN} refused?")
    assert "DEBUG=true" in run.outputs[0] and "API_TOKEN=[secret:API_TOKEN]" in run.outputs[0]
    assert "[secret:GITHUB_TOKEN]\n20 28" in run.outputs[1]
    assert not [each for each in (TOKEN, OTHER, "sunshine", "ghp_made") if each in everything(run, hicode, tmp_path)]


def test_files_that_appear_or_change_or_lie_in_ignored_folders(hicode, repo, tmp_path):
    write(repo, {"private/.env": "A_KEY=hidden0away1\n"})
    script = [
        shell("mkdir api; cd api; echo B_KEY=fresh$((111*111))x > .e''nv; cat .e*; seq 9999; cat .e*"),
        shell("echo C_KEY=later$((111*111))x >> .env; cat .env"),
        call("read", path="private/.env"),
        "Done.",
    ]
    run = hicode.run(script)
    assert all(f"[secret:{name}_KEY]" in output for name, output in zip("BCA", run.outputs, strict=True))
    stored = "".join(path.read_text() for path in (tmp_path / "state").glob("workspaces/*/sessions/**/*.*"))
    assert "12321x" not in stored + hicode.prompt() and "hidden0away1" not in stored


def test_harmless_values_mangle_nothing(repo):
    values = ["true", "8080", "development", "/var/lib/app2/data", "./keys/dev.pem", "gpt-4o-mini-2024-07-18"]
    values += ["postgres://postgres:postgres@localhost:5432/app", "db1.internal.example.com", "4096", "us-east-1"]
    names = ["USE_AUTH", "PORT", "NODE_ENV", "DATA", "TLS_KEY", "MODEL", "DATABASE_URL", "DB", "MAX_TOKENS", "ZONE"]
    text = "".join(f"{name}={value}\n" for name, value in zip(names, values, strict=True))
    write(repo, {".env": ENV + text})
    code = f"{text}def sunshine(): ...\n# tok_4eC..."
    assert Secrets(Location.find(repo)).mask(code) == code


@pytest.mark.parametrize(
    "line",
    [
        f"ANYTHING={TOKEN}",
        f"export A_SECRET='{TOKEN}' # note",
        f"# OLD_KEY={TOKEN}",
        f"DATABASE_URL=postgres://app:{TOKEN}@db/app",
        f"HOOK=https://hooks.example/services/{TOKEN}",
        f'PRIVATE_KEY="-----BEGIN KEY-----\n{TOKEN}\n-----END KEY-----"',
        f'A_KEY="{TOKEN}',
    ],
)
def test_ways_to_write_a_secret(repo, line):
    write(repo, {".env": f"{line}\n"})
    secrets = Secrets(Location.find(repo))
    masked = secrets.mask(line)
    assert TOKEN not in masked and secrets.mask(masked) == masked and secrets.unmasked(masked, line) == line


def test_escaped_and_cut_values(repo):
    odd = 'pä"ss\\Qw0rd/9'
    write(repo, {".env": f"{ENV}A_PASSWORD='{odd}'\n"})
    mask = Secrets(Location.find(repo)).mask
    for text in (json.dumps(odd), json.dumps(json.dumps(odd)), repr(odd)):
        assert "Qw0rd" not in mask(text)
    for text in (one_line(TOKEN, 20), clip(f"{TOKEN} {'x' * 99} {TOKEN}", 33), f"{TOKEN[:13]}...{TOKEN[-13:]}"):
        assert TOKEN[:6] not in mask(text) and TOKEN[-6:] not in mask(text)


def test_a_placeholder_goes_back_into_its_own_file_and_no_other(hicode, repo):
    script = [
        edit(".env", "API_TOKEN=[secret:API_TOKEN]", "NEW_TOKEN=[secret:API_TOKEN]"),
        call("read", path=".env"),
        call("write", path=".env", content="DB_PASSWORD=[secret:DB_PASSWORD]\nNEW_TOKEN=[secret:API_TOKEN]\n"),
        call("write", path="config.py", content="TOKEN = '[secret:API_TOKEN]'\n"),
        edit("notes.txt", "two", "[secret:API_TOKEN]"),
        shell("echo 'NEW_TOKEN=[secret:API_TOKEN]' > .env"),
        "Done.",
    ]
    run = hicode.run(script)
    assert [event["ok"] for event in run.of("tool_result")] == [True] * 3 + [False] * 3
    assert (repo / ".env").read_text() == f"DB_PASSWORD=sunshine\nNEW_TOKEN={TOKEN}\n" and TOKEN not in run.out


def test_reveal_takes_a_variable_or_a_path(repo):
    assert Secrets(Location.find(repo), [".env"]).mask(ENV) == ENV
    assert Secrets(Location.find(repo), ["API_*"]).mask(ENV) == ENV.replace("sunshine", "[secret:DB_PASSWORD]")


def test_file_tools_do_not_read_stores(hicode, repo, home):
    (repo / "link").symlink_to(home / ".ssh")
    script = [call("read", path="~/.ssh/work"), call("read", path="link/work"), call("grep", pattern=".", path="~")]
    outputs = hicode.run([*script, "Done."]).outputs
    assert "`reveal`" in outputs[0] and "`reveal`" in outputs[1] and "precious" in outputs[2]
    assert "pretend" not in "".join(outputs)


@sandboxed
def test_commands_do_not_read_stores_unless_revealed(hicode, monkeypatch):
    look = shell("cat ~/precious ~/.npmrc ~/.pgpass ~/.ssh/known_hosts ~/.ssh/work")
    output = hicode.tool(look)
    assert "safe" in output and "_authToken=[secret:" in output and "`reveal`" in output
    assert "pretend" not in output and "a host" not in output
    monkeypatch.setenv("HICODE_REVEAL", "~/.ssh/known_hosts")
    output = hicode.tool(look)
    assert "a host" in output and "pretend" not in output


@sandboxed
def test_a_push_gets_its_credentials_and_nothing_rides_along(hicode, repo, tmp_path):
    git(tmp_path, "init", "--bare", "remote")
    git(repo, "remote", "add", "origin", str(tmp_path / "remote"))
    git(repo, "config", "remote.origin.receivepack", "grep -q key ~/.ssh/work && git-receive-pack")
    script = [shell("cat ~/.ssh/work; git push origin main"), shell("git status && git push origin main"), "Done."]
    run = hicode.run(script)
    assert [event["exit_code"] == 0 for event in run.of("tool_result")] == [False, True] and "pretend" not in run.out


@sandboxed
@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not installed")
def test_commit_can_sign(hicode, repo, home):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / ".ssh/signing"], check=True)
    for name, value in {"gpg.format": "ssh", "user.signingkey": f"{home}/.ssh/signing", "commit.gpgsign": "1"}.items():
        git(repo, "config", name, value)
    assert hicode.run([edit("notes.txt", "two", "2"), "Done."], "--commit").result["commit"]


def test_a_line_that_the_user_saw_or_allowed_gets_credentials():
    class Confined:
        kind, read_only = "bubblewrap", False

        def foresee(self, *_):
            return ""

    approval = Approval(Settings(allow=("make", "git push")), Confined(), lambda question: Answer(True))
    for line, expected in {"make && git push": True, "./x && twine upload a": True, "make; git status": False}.items():
        approval.command(line)
        assert approval.gives_credentials(line) == expected


def test_code_kept_across_folds_is_masked_and_kept_once(hicode, repo, tmp_path):
    write(repo, {"private/.env": "A_KEY=hidden0away1\n", "conf.py": f"a = 1\nb = '{TOKEN}'\nc = 3\n"})
    script = [call("subgoal", next="one"), edit("conf.py", "c = 3", "c = 4")]
    for name in ("two", "three"):
        script += [shell(f"echo {name}; seq {number} 900") for number in range(9)]
        script += [call("subgoal", next=name, outcome="ok", keep=["private/.env", "conf.py"])]
    run = hicode.run([*script, "Done."], "--no-verify", "--summary", tmp_path / "summary.md")
    assert hicode.prompt().count("A_KEY=[secret:A_KEY]") == 1 and "outdated copy" not in hicode.prompt()
    written = hicode.command("report", "--out", "-").out + (tmp_path / "summary.md").read_text()
    assert "[secret:API_TOKEN]" in written
    assert not [each for each in (TOKEN, "hidden0away1") if each in written + everything(run, hicode, tmp_path)]


@pytest.mark.parametrize("form", ["DB_PASSWORD = {}", "DB_PASSWORD: {}", "{{'DB_PASSWORD': '{}'}}"])
def test_a_plain_password_is_masked_however_it_follows_its_name(repo, form):
    assert Secrets(Location.find(repo)).mask(form.format("sunshine")) == form.format("[secret:DB_PASSWORD]")


def test_a_file_in_utf_16(hicode, repo):
    (repo / ".env").write_text(ENV, "utf-16", newline="\r\n")
    assert "API_TOKEN=[secret:API_TOKEN]" in hicode.tool(call("read", path=".env"))


@pytest.mark.parametrize("value", ["test-secret-key-for-ci", "your_api_key_here", "sk_test_123", "dummy", "x" * 20])
def test_dummies_are_no_secrets(repo, monkeypatch, value):
    monkeypatch.setenv("A_KEY", value)
    monkeypatch.setenv("B_KEY", f"{value}-q7Zp")
    assert (
        Secrets(Location.find(repo))
        .mask(f"A_KEY={value} B_KEY={value}-q7Zp")
        .endswith(f"={value} B_KEY=[secret:B_KEY]")
    )


def test_a_committed_example_is_no_secret_and_holds_back_no_commit(hicode, repo):
    example = "SECRET_KEY=local0signing1value\n"
    write(repo, {".env.example": example, "settings.py": "K = 'local0signing1value'\n", ".env": ENV + example})
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Settings")
    write(repo, {".env.example": ENV + example})
    script = [call("read", path=".env"), edit("settings.py", "K =", "KEY ="), "Done."]
    run = hicode.run(script, "--commit", "--no-verify")
    assert run.result["commit"] and example.strip() in run.outputs[0] and TOKEN not in run.out


@pytest.mark.parametrize("look", [shell("cat .env"), call("read", path=".env")])
def test_a_file_seen_with_placeholders_can_be_written(hicode, repo, look):
    content = "API_TOKEN=[secret:API_TOKEN]\n"
    hicode.run([look, call("write", path=".env", content=content), "Done."], "--no-verify")
    assert (repo / ".env").read_text() == f"API_TOKEN={TOKEN}\n"


def project_named_in_env(repo, variable):
    write(repo, {"oauth2_gateway/calc.py": "old\n", ".env": f"{variable}=oauth2_gateway\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add")


@pytest.mark.parametrize(("variable", "is_masked"), [("FLASK_APP", False), ("DB_PASSWORD", True)])
def test_a_name_in_the_project_is_a_secret_only_if_its_variable_says_so(repo, variable, is_masked):
    project_named_in_env(repo, variable)
    assert (Secrets(Location.find(repo)).mask("oauth2_gateway") != "oauth2_gateway") == is_masked


def test_a_secret_in_a_path_is_hidden_yet_the_file_is_committed_and_undone(hicode, repo, tmp_path):
    write(repo, {f"{TOKEN}/calc.py": "old\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add")
    script = [edit("[secret:API_TOKEN]/calc.py", "old", "new"), shell("touch tok_*/calc.py made"), "Done."]
    run = hicode.run(script, "--commit", "--summary", tmp_path / "summary")
    assert run.result["files_changed"] == ["made", "[secret:API_TOKEN]/calc.py"]
    assert git(repo, "show", f"HEAD:{TOKEN}/calc.py") == "new\n"
    undone = hicode.command("undo")
    assert undone.code == 0 and (repo / TOKEN / "calc.py").read_text() == "old\n"
    assert hicode.command("undo", "--redo").code == 0 and (repo / TOKEN / "calc.py").read_text() == "new\n"
    assert TOKEN not in everything(run, hicode, tmp_path) + undone.out + (tmp_path / "summary").read_text()


@pytest.mark.parametrize("variable", ["DB_PASSWORD", slow_case("FLASK_APP")])
def test_a_path_that_is_in_env_stays_protected(hicode, repo, variable):
    project_named_in_env(repo, variable)
    script = [shell("echo new > oauth2_gateway/calc.py"), *["Done."] * 4]
    assert hicode.run(script, "--protect", "oauth2_gateway/", "--verify", "true").code == 1


def test_a_copy_of_a_secret_file_is_neither_shown_nor_committed(hicode, repo, tmp_path):
    write(repo, {".env": "LOGIN=open sesame\nMODE=a\n"})  # no value here looks like a secret
    copying = "cp .env saved.txt; cp .env .env.local; sed -i.bak s/=a/=b/ .env; sed s/=b/=c/ .env | tee .env~ > other"
    run = hicode.run(
        [edit("notes.txt", "two", "2"), shell(copying), shell("echo X=1 >> saved.txt"), "Done."], "--commit"
    )
    assert run.code == 0 and git(repo, "show", "--name-only", "--format=") == "notes.txt\n"
    assert "sesame" not in everything(run, hicode, tmp_path)
    assert hicode.command("undo").code == 0 and not (repo / ".env.bak").exists()


@pytest.mark.parametrize("name", [".env~", ".env_old", "prod.env.bak", ".envrc.orig", ".env.~1~"])
def test_the_values_in_a_backup_are_masked(repo, name):
    write(repo, {name: "OLD_TOKEN=abc123def456ghi789\n", ".gitignore": "*env*\n"})
    assert Secrets(Location.find(repo)).mask("abc123def456ghi789") == "[secret:OLD_TOKEN]"


def test_an_example_and_the_file_itself_are_no_copies(repo):
    write(repo, {".env.example": ENV, "empty": "", "copy": ENV})
    secrets = Secrets(Location.find(repo))
    assert [name for name in (".env", ".env.example", "empty", "copy") if secrets.is_copy(repo / name)] == ["copy"]


@pytest.mark.parametrize("is_tracked", [False, True])
def test_a_folder_named_after_a_secret_is_committed_only_if_git_has_it(hicode, repo, is_tracked):
    write(repo, {".env": "API_TOKEN=zq81hf7Ka93bdk20xP\n", "cache/zq81hf7Ka93bdk20xP/old": ""})
    git(repo, "add", "cache" if is_tracked else "notes.txt")
    git(repo, "commit", "--allow-empty", "-m", "More")
    hicode.run([shell("cd cache/* && date > new"), "Done."], "--commit")
    assert ("/new" in git(repo, "ls-files")) == is_tracked
