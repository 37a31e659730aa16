import shlex
import subprocess
from pathlib import Path

import pytest
from helpers import edit, write
from hypothesis import given
from hypothesis import strategies as st
from tools.testing.scripted import call

from hicode.repository.custom_commands import turn_for
from hicode.text import front_matter
from hicode.workspace import skills
from hicode.workspace.location import Location


@pytest.fixture(autouse=True)
def with_skills(monkeypatch, own_environment):
    monkeypatch.delenv("HICODE_NO_SKILLS")


def turn(text, request, **fields):
    skill = skills.Skill("a", "", "a.md", True, True, text, fields)
    return turn_for(skill, request, Location(Path("/"), Path("/")))


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("Fix $ARGUMENTS.", 'Fix 12 "a $1".'),
        ("$1, $2, $3", "12, a $1, $3"),
        ("$0, $1", "12, a $1"),
        ("$ARGUMENTS[1] $issue-$more $HOME", "a $1 12- $HOME"),
        (r"\$1.00", "$1.00"),
    ],
)
def test_arguments(text, filled):
    assert turn(text, '12 "a $1"', arguments="[issue, words, more]").task.endswith(f"\n\n{filled}")


@given(
    st.sampled_from(['"$ARGUMENTS"', "'$ARGUMENTS'", '''"$(printf %s "$ARGUMENTS")"''', "$0"]),
    st.text("a$`;\"' (\\", min_size=1, max_size=8).map(lambda text: f"a{text}a"),
)
def test_an_argument_stays_text_in_a_shell_command(place, words):

    (command,) = turn(f"!`printf %s {place}`", shlex.quote(words) if place == "$0" else words).commands
    assert subprocess.run(["sh", "-c", command], capture_output=True, text=True).stdout == words


@pytest.mark.parametrize(
    "field",
    [
        '\n  - "*.{a,b}"\n  - c/**  # why',
        "\n- '*.{a,b}'\n- c/**",
        ' ["*.{a,b}", "c/**"]',
        " *.{a,b}, c/**",
        ' "*.{a,b}, c/**"',
    ],
)
def test_lists_in_front_matter(field):
    assert front_matter.items(front_matter.split(f"---\npaths:{field}\nx: y\n---\n")[0]["paths"]) == ["*.{a,b}", "c/**"]


def test_commands_are_found_in_subfolders_and_at_home_but_not_through_links(tmp_path):
    root, problems = tmp_path / "root", []
    write(root, {".claude/commands/git/pr.md": "---\nargument-hint: [n]\n---\n# Open one", ".env": "A=1"})
    write(tmp_path, {"claude-home/commands/mine.md": "Mine", "claude-home/commands/git/pr.md": "Further away"})
    (root / ".claude/commands/env.md").symlink_to(root / ".env")
    (root / ".claude/commands/loop").symlink_to(".")
    found = {skill.name: skill for skill in skills.find(Location(root, root), problems.append)}
    assert {name: skill.description for name, skill in found.items()} == {"git:pr": "[n]: Open one", "mine": "Mine"}
    assert skills.called("pr", found) is found["git:pr"] and len(problems) == 1 and "env.md" in problems[0]


def test_a_command_in_one_shot_gets_outputs_and_files_as_far_as_the_model_could(hicode, repo, tmp_path):
    text = (
        "---\nallowed-tools: Bash(rm:*)\n---\nFix #$1 in @notes.txt, @../far.txt: !`echo issue-$1-open` !`rm notes.txt`"
    )
    write(
        repo,
        {".claude/commands/fix-issue.md": text, ".claude/settings.json": '{"permissions": {"deny": ["Bash(rm *)"]}}'},
    )
    write(tmp_path, {"far.txt": "far away"})
    assert "is not trusted" in hicode.run(["Done."], task="/fix-issue 12").err and "[exit" not in hicode.prompt()
    run = hicode.run(["Done."], "--trust", task="/fix-issue 12")
    prompt = hicode.prompt()
    assert run.code == 0 and "Fix #12 in" in prompt and "issue-12-open\n[exit 0]" in prompt and "2\ttwo" in prompt
    assert "far away" not in prompt and "forbids this" in prompt and "allowed-tools" in run.err


def test_all_of_the_users_instructions_are_loaded(hicode, repo, tmp_path):
    own = ["claude-home/CLAUDE.md", "claude-home/rules/a.md", "codex-home/AGENTS.md"]
    project = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/deep/b.md"]
    write(tmp_path, {name: f"Rule of {name}." for name in own})
    write(
        repo,
        {name: f"Rule of {name}." for name in project} | {".gitignore": "*.local.md", ".claude/rules/bad.md": b"\xff"},
    )
    (repo / ".claude/rules/far").symlink_to(tmp_path / "elsewhere")
    write(tmp_path, {"elsewhere/c.md": "far away"})
    run = hicode.run(["Done."])
    places = [hicode.prompt().index(f"Rule of {name}.") for name in [own[0], *project]]
    assert places == sorted(places) and all(f"Rule of {name}." in hicode.prompt() for name in own)
    assert "far away" not in hicode.prompt() and "bad.md" in run.err and "far/c.md" in run.err


def test_a_rule_with_paths_comes_before_the_first_change_to_such_a_file_and_stays(hicode, repo, tmp_path):
    write(repo, {".claude/rules/text.md": "---\npaths: '*.{txt,rst}'\n---\nUse digits.", "sub/a.txt": "a"})
    write(repo, {"sub/CLAUDE.local.md": "Tread softly."})
    write(tmp_path, {"claude-home/rules/own.md": "---\npaths:\n  - '**/notes.*'\n---\nBe brief."})
    change = edit("notes.txt", "two", "2")
    run = hicode.run([call("read", path="sub/a.txt"), change, change, "Done."], "--no-verify")
    assert "Tread softly." in hicode.prompt(1) and "Use digits." not in hicode.prompt(1)
    assert "Nothing was done" in run.outputs[1] and run.outputs[2].startswith("Changed")
    hicode.run(["Done."], "--continue", "--no-verify")
    assert [hicode.prompt().count(text) for text in ("Use digits.", "Be brief.")] == [1, 1]
