import pytest
from helpers import write
from tools.testing.scripted import call

from hicode.workspace import skills
from hicode.workspace.location import Location


def skill(name, description="Cut a release.", more=""):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\n\nThe body of {name}.\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, own_environment):
    monkeypatch.delenv("HICODE_NO_SKILLS")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_skills_are_listed_and_read_on_demand(hicode, repo, home):
    write(repo, {".claude/skills/release/SKILL.md": skill("release")})
    write(repo, {".agents/skills/manual/SKILL.md": skill("manual", more="disable-model-invocation: true\n")})
    write(
        home,
        {
            ".agents/skills/release/SKILL.md": skill("release", "Further away."),
            ".codex/skills/a/SKILL.md": skill("pdf"),
        },
    )
    run = hicode.run([call("read", path=str(home / ".codex/skills/a/SKILL.md")), "Done."])
    first = hicode.prompt(0)
    assert "- release (.claude/skills/release/SKILL.md): Cut a release." in first and f"- pdf ({home}/.codex" in first
    assert not any(text in first for text in ("The body", "Further away", "manual"))
    assert "The body of pdf." in run.outputs[0]


@pytest.mark.parametrize(
    "content",
    [
        skill("a", "Use when: café"),
        skill("a", ">\n  Use when:\n\n  café", "argument-hint: [a] [b]\n"),
        skill("a", '"Use when: café"'),
        skill("a", ">-\n  Use when:\n  café"),
        skill("a", "Use when: café").replace("\n", "\r\n").encode("utf-8-sig"),
        skill("a", "Use when: café").encode("utf-16"),
        "---\ndescription: 'Use when: café'\nmetadata:\n  name: other\n---",
    ],
)
def test_front_matter_as_people_write_it(hicode, repo, content):
    write(repo, {".agents/skills/a/SKILL.md": content})
    hicode.run(["Done."])
    assert "- a (.agents/skills/a/SKILL.md): Use when: café\n" in hicode.prompt()


def test_a_bad_skill_is_named_and_a_linked_one_stays_outside(hicode, repo, tmp_path):
    write(repo, {".agents/skills/bare/SKILL.md": "No front matter."})
    write(tmp_path, {"elsewhere/SKILL.md": skill("private")})
    (repo / ".agents/skills/linked").symlink_to(tmp_path / "elsewhere")
    run = hicode.run(["Done."])
    assert run.code == 0 and "bare/SKILL.md needs front matter" in run.err and "Skills are" not in hicode.prompt()


def test_many_skills_share_a_budget(hicode, repo):
    write(repo, {f".agents/skills/s{n:03}/SKILL.md": skill(f"s{n:03}", "word " * 200) for n in range(120)})
    assert "nearest 100" in hicode.run(["Done."]).err
    assert "- s099" in hicode.prompt() and len(hicode.prompt()) < 16_000


def test_skills_follow_claude_codes_home_where_it_was_moved(repo, tmp_path):
    write(tmp_path, {"claude-home/skills/ship/SKILL.md": "---\ndescription: Ship it.\n---\nShip."})
    assert [skill.name for skill in skills.find(Location.find(repo), print)] == ["ship"]
