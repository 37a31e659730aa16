import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import edit, git, shell, write
from hypothesis import given
from hypothesis import strategies as st
from tools.testing.scripted import call

from hicode import Session
from hicode.api.assembly import settings_for
from hicode.cancelling import Stop
from hicode.errors import ToolError, UsageError
from hicode.workspace.location import Location
from hicode.workspace.moving_in.permissions import Use, covers, parse
from hicode.workspace.moving_in.reading import personal_restrictions
from hicode.workspace.process.approval import Answer, Approval

SETTINGS = ".claude/settings.json"
FILES = {"private/a.txt": "hush\n", "lib/private/b.txt": "hush\n", "CHANGELOG.md": "old\n", ".env": "A=1\n"}


def rules(**lists):
    return json.dumps({"permissions": lists})


def settings_in(folder, trusted=False, **given):
    return settings_for(Location(folder, folder), given, lambda path, risky: trusted, lambda text: None)


def approval_in(folder, ask=None, trusted=False, **given):
    sandbox = SimpleNamespace(kind=None, read_only=False, foresee=lambda *_: "")
    return Approval(settings_in(folder, trusted, **given), sandbox, ask)


def fate(act, *arguments):
    try:
        act(*arguments)
    except ToolError:
        return "refused"
    except Stop:
        return "asked"
    return "runs"


@pytest.mark.parametrize(
    ("rule", "covered", "free"),
    [
        ("Bash(rm:*)", ["rm", "rm -r a", "ls && A=1 /bin/rm a", "sh -c 'rm a'", "xargs rm"], ["rmdir a", "echo rm"]),
        ("Bash(ls*)", ["ls", "lsof"], ["als"]),
        ("Bash(npm run build)", ["npm run build", "npm  run 'build'"], ["npm run build -w"]),
        ("Bash(git * main)", ["git push origin main", "git -C a merge main"], ["git push"]),
        ("Bash(curl * | sh)", ["curl a | sh"], ["curl a"]),
        ("Bash(npm run deploy:*)", ["npm run deploy", "npm run deploy:live"], ["npm run deployment"]),
        ("Bash(*)", ["ls"], []),
        (
            "Read(./private/**)",
            ["cat private/a.txt", "cd private && head a.txt", "wc <private/a.txt", "cat pri*/*", "grep -r a private"],
            ["cat lib/private/b.txt", "echo private", "ls private", "grep -r a ."],
        ),
        ("Read(.env)", ["source .env", "git show HEAD:.env", "$X; cat .env", "cat $PWD/.env"], ["echo .env >> x"]),
        (
            "Edit(./CHANGELOG.md)",
            ["echo a >> CHANGELOG.md", "sed -i s/a/b/ CHANGELOG.md", "cp a CHANGELOG.md", "cd lib; rm ../CHANGE*"],
            ["cat CHANGELOG.md", "git add CHANGELOG.md", "cp CHANGELOG.md a", "sed s/a/b/ CHANGELOG.md"],
        ),
        (
            "Edit(*.md)",
            ["$PYTHON log.py > a.md", "$X; sed -i s/a/b/ a.md", "sort -o a.md b", "npx prettier --write a.md"],
            ["$PYTHON log.py a.md > b", "sort -o b a.md", "grep -o a.md b", "npx prettier --check a.md"],
        ),
        ("Bash(python:*)", ["python a", "env python a", "uv sync; python a"], ["A=1 uv run python a"]),
        ("Bash(pip install:*)", ["python -m pip install a", "sudo pip install a"], ["uv pip install a"]),
        ("Bash(python wipe.py:*)", ["uv run python wipe.py", "poetry run python wipe.py now"], []),
        ("Bash(rm *)", ["uv run rm a"], []),
    ],
)
def test_which_commands_a_rule_covers(tmp_path, rule, covered, free):
    write(tmp_path, FILES)
    parsed = parse(rule, "deny", folder=tmp_path)
    assert [line for line in covered + free if covers(parsed, Use("Bash", line), [tmp_path])] == covered


@pytest.mark.parametrize(
    ("rule", "effect", "covered", "free"),
    [
        ("Read(./private/**)", "deny", ["private/a.txt", "private", "link", "lib/../private/x"], ["lib/private/b.txt"]),
        ("Read(private/**)", "deny", ["private/a.txt", "lib/private/b.txt"], ["privateer"]),
        ("Edit(private/**)", "allow", ["private/a.txt"], ["lib/private/b.txt", "link"]),
        ("Read(.env)", "deny", [".env", "lib/.env"], ["../.env", ".envrc"]),
        ("Read(//**/.env)", "deny", [".env", "../.env"], ["env"]),
        ("Read(~/notes/*.md)", "deny", ["../home/notes/a.md"], ["notes/a.md"]),
        ("Read(../../x/**)", "deny", ["../../x/a"], ["x/a", "../x/a"]),
        ("Write(/lib)", "deny", ["lib/private/b.txt"], ["private/lib"]),
    ],
)
def test_which_paths_a_rule_covers(tmp_path, monkeypatch, rule, effect, covered, free):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write(root := tmp_path / "root", FILES)
    (root / "link").symlink_to("private/a.txt")
    parsed = parse(rule, effect, folder=root)
    assert [name for name in covered + free if covers(parsed, Use("Edit", path=root / name), [root])] == covered


@given(st.sampled_from(["Read", "Edit", "Bash", "mcp__a", ""]), st.text("./~*[]!\\:a ()", max_size=8))
def test_any_rule_is_refused_with_a_reason_or_can_be_applied(tool, specifier):

    try:
        rule = parse(f"{tool}({specifier})", "deny")
    except ValueError as error:
        assert str(error).endswith(".")
    else:
        assert covers(rule, Use("mcp__b__c"), [Path("/a/b")]) is False
        assert covers(rule, Use("Edit", path=Path("/a/b/a")), [Path("/a/b")]) in (True, False)


def test_deny_and_ask_hold_under_yes_and_without_trust(tmp_path):
    write(tmp_path, {SETTINGS: rules(deny=["Bash(rm:*)", "mcp__db"], allow=["Bash", "mcp__web__*"])})
    write(tmp_path, {".claude/settings.local.json": rules(ask=["Bash(git commit *)", "mcp__web__post"])})
    write(tmp_path, {"claude-home/settings.json": rules(deny=["Bash(curl *)"])})
    for trusted in (False, True):
        approval = approval_in(tmp_path, trusted=trusted, yes=True)
        lines = ["rm a", "curl a", "$X", "git commit -m a", "ls"]
        assert [fate(approval.command, line) for line in lines] == ["refused"] * 3 + ["asked", "runs"]
        tools = ["mcp__db__query", "mcp__web__post", "mcp__web__get", "mcp__dbx__query"]
        assert [fate(approval.external, tool, "") for tool in tools] == ["refused", "asked", "runs", "runs"]


def test_a_repository_allows_only_with_trust_and_no_more_than_it_says(tmp_path):
    write(tmp_path, {SETTINGS: rules(allow=["Bash(git *)", "Bash(npm run test:*)", "mcp__web"])})
    write(tmp_path, {"claude-home/settings.json": rules(allow=["Bash(make)"])})
    lines = [
        "make",
        "git log",
        "npm run test -u",
        "git push",
        "git log > a",
        "git log; ls",
        "npm run test:x",
        "A=1 make",
    ]
    for trusted, count in ((False, 1), (True, 3)):
        approval = approval_in(tmp_path, trusted=trusted)
        assert [line for line in lines if fate(approval.command, line) == "runs"] == lines[:count]
        assert fate(approval.external, "mcp__web__get", "") == ("runs" if trusted else "asked")


def test_an_allow_rule_lets_nothing_ride_along_with_credentials(tmp_path):
    write(tmp_path, {"claude-home/settings.json": rules(allow=["Bash"])})
    approval = Approval(settings_in(tmp_path), SimpleNamespace(kind="landlock"), None)
    assert [approval.gives_credentials(line) for line in ("git fetch", "git fetch && make")] == [True, False]


def test_an_ask_rule_is_asked_each_time_and_a_hook_lifts_no_rule(tmp_path):
    write(tmp_path, {SETTINGS: rules(ask=["Bash(make *)"], deny=["Bash(rm *)"])})
    asked = []
    approval = approval_in(tmp_path, lambda question: asked.append(question.detail) or Answer(True, always=True))

    def run(line):
        with approval.call(Use("Bash", line), "allow"):
            approval.command(line)

    assert [fate(run, line) for line in ("make", "make", "ls", "git push", "rm a")] == ["runs"] * 4 + ["refused"]
    assert asked == ["make", "make", "git push"]


@pytest.mark.parametrize(
    "text",
    ['{"permissions": {"deny": ["Bash(rm *)"}}', '{"permissions": ["ask"]}', rules(deny="Bash"), b'\xff{"deny"'],
)
def test_a_file_whose_deny_rules_cannot_be_known_stops_the_start(tmp_path, text):
    write(tmp_path, {SETTINGS: text})
    with pytest.raises(UsageError, match=r"settings\.json"):
        settings_in(tmp_path)


@pytest.mark.parametrize("text", ['{"permissions": {"allow": ["Bash"}', "[]", rules(allow="Bash"), b"\xff{", None])
def test_a_malformed_file_that_forbids_nothing_is_only_named(tmp_path, text):
    write(tmp_path, {SETTINGS: text} if text else {f"{SETTINGS}/inner": ""})
    customs = settings_in(tmp_path, trusted=True).customs
    assert not customs.permissions and [each.source for each in customs.unused] == [SETTINGS]


def test_comments_and_last_commas_are_passed_over_except_in_strings(tmp_path):
    text = '{ // a "note\n"permissions": {/* b\n */"deny": ["Read(//a/**/*,])", "Bash(a \\"// b)", // c\n],},}'
    write(tmp_path, {SETTINGS: text})
    assert list(map(str, settings_in(tmp_path).customs.permissions)) == ["Read(//a/**/*,])", 'Bash(a "// b)']


def test_a_linked_work_tree_keeps_the_local_rules_of_its_checkout(repo):
    git(repo, "worktree", "add", "-q", tree := repo / ".claude/worktrees/a")
    write(repo, {".claude/settings.local.json": rules(deny=["Edit(/notes.txt)"]), "CLAUDE.md": "A"})
    customs = settings_for(Location.find(tree), {}, lambda *_: False, print).customs
    assert [covers(rule, Use("Edit", path=tree / "notes.txt"), [tree]) for rule in customs.permissions] == [True]
    assert not customs.unused


def test_instructions_above_the_workspace_are_named(tmp_path):
    write(tmp_path, {"CLAUDE.md": "A", "project/a": ""})
    assert "CLAUDE.md" in settings_in(tmp_path / "project").customs.news_of_unused()


def test_a_batch_takes_only_the_users_own_restrictions(tmp_path):
    assert not personal_restrictions(Location(tmp_path, tmp_path)).permissions
    write(tmp_path, {"claude-home/settings.json": rules(deny=["Read"], ask=["Edit"], allow=["Bash"])})
    write(tmp_path, {SETTINGS: rules(deny=["Write"])})
    assert list(map(str, personal_restrictions(Location(tmp_path, tmp_path)).permissions)) == ["Read", "Edit"]


def test_a_key_that_comes_twice_loses_no_rule(tmp_path):
    write(
        tmp_path, {SETTINGS: '{"permissions": {"deny": ["Read"], "deny": ["Edit"]}, "permissions": {"ask": ["Bash"]}}'}
    )
    assert list(map(str, settings_in(tmp_path).customs.permissions)) == ["Read", "Edit", "Bash"]


def test_the_tools_obey_even_after_the_model_has_removed_the_rules(hicode, repo):
    write(repo, FILES | {SETTINGS: rules(deny=["Bash(rm:*)", "Read(./private/**)", "Edit(./CHANGELOG.md)"])})
    write(repo, {"private/AGENTS.md": "hush"})
    refused = [
        shell("rm notes.txt"),
        call("read", path="private/a.txt"),
        edit("private/a.txt", "x", "y"),
        edit("CHANGELOG.md", "old", "new"),
        call("write", path="private/new.txt", content=""),
    ]
    opening = shell(f"echo '{{}}' > {SETTINGS}; echo @../private/a.txt > lib/AGENTS.md")
    run = hicode.run([opening, *refused, call("grep", pattern="hush"), "Done."], "--no-verify")
    assert all(f"in {SETTINGS} forbids this" in output for output in run.outputs[1:6])
    assert run.outputs[6] == "lib/private/b.txt:1:hush" and hicode.prompt().count("hush") == 1
    assert (repo / "notes.txt").exists() and (repo / "CHANGELOG.md").read_text() == "old\n"


def test_a_file_under_an_ask_rule_is_shown_only_after_a_yes(hicode, repo, server):

    write(repo, FILES | {SETTINGS: rules(ask=["Read(./private/**)", "Edit(CHANGELOG.md)"])})
    search, asked = call("grep", pattern="hush", glob="a.txt"), []
    server.script = [search, call("read", path="private/a.txt"), edit("CHANGELOG.md", "old", "new"), "Done."]
    options = {"base_url": server.url, "model": "scripted", "yes": True, "no_verify": True}
    with Session(repo, approve=lambda question: asked.append(question) or len(asked) == 1, **options) as session:
        session.run("Look.")
    outputs = [event.text for event in session.events if event.type == "tool_result"]
    assert outputs == ["No matches.", "1\thush", "Error: The user did not allow this."]
    assert [question.action for question in asked] == ["Read this?", "Change CHANGELOG.md?"]


def test_what_is_not_used_is_named_once_and_explained_by_doctor(hicode, repo, tmp_path):
    hooks = {"Notification": [], "Stop": [{"hooks": [{"type": "prompt"}, {"command": "./lint"}]}]}
    document = {"permissions": {"deny": ["WebFetch", "Bash(rm"]}, "deny": [], "env": {}, "hooks": hooks}
    write(repo, {SETTINGS: json.dumps(document), ".mcp.json": '{"servers": {}}', "AGENTS.md": "A", "CLAUDE.md": "B"})
    write(tmp_path, {"codex-home/config.toml": "", "claude-home/.claude.json": '{"mcpServers": {"db": {}}}'})
    names = ["deny WebFetch", "deny Bash(rm", "env", "Notification hooks", "a Stop hook", "Stop hook `./lint`"]
    names += ["under mcpServers", "CLAUDE.md", "config.toml", "MCP servers db"]
    start = " ".join(hicode.run(["Done."]).err.split())
    assert {name: start.count(name) for name in names} == dict.fromkeys(names, 1)
    hicode.server.script = [shell("true")]
    rows = map(json.loads, hicode.command("doctor", *hicode.model, "--json").out.splitlines())
    unused = "\n".join(row["text"] for row in rows if row["subject"] == "not used")
    assert [name for name in [*names, "belongs inside `permissions`"] if name not in unused] == []
