import shutil

import pytest
from helpers import contents, edit, first_quick, git, shell, write
from tools.testing.scripted import call, calls

WORK = [
    edit("notes.txt", "two", "2"),
    shell(r"printf '\0\1\2' > 'new é.bin'; rm old.txt; chmod +x run.sh; printf 'b\r\n' >> dos.txt; ln -s x link"),
    "Done.",
]
FILES = {"notes.txt": "one\ntwo\nthree\nuncommitted\n", "old.txt": "old\n", "run.sh": "", "dos.txt": "a\r\n"}


def dirty(repo):
    write(repo, {"notes.txt": "stashed\n"})
    git(repo, "stash")
    write(repo, {"staged.txt": "staged\n", ".gitattributes": "* text=auto\n"})
    git(repo, "add", ".")
    return repo


def worktree(repo):
    git(repo, "worktree", "add", "../other")
    return repo.parent / "other"


def no_git(repo):
    shutil.rmtree(repo / ".git")
    return repo


def unusual(*options):
    def make(repo):
        git(no_git(repo), "init", *options)
        return repo

    return make


def split_index(repo):
    git(repo, "update-index", "--index-version", "4", "--split-index")
    git(repo, "sparse-checkout", "set", "--sparse-index", "nothing")
    return repo


def nested(repo):
    write(repo, {"inner/x": ""})
    git(repo / "inner", "init")
    return repo / "inner"


KINDS = {
    "dirty": dirty,
    "worktree": worktree,
    "no git": no_git,
    "no commits": unusual(),
    "sha256": unusual("--object-format=sha256"),
    "separate git folder": unusual("--separate-git-dir=../elsewhere"),
    "split and sparse": split_index,
    "nested": nested,
}


@pytest.mark.parametrize("make", first_quick(KINDS, 3))
def test_the_patch_holds_this_runs_changes_alone_and_git_is_untouched(hicode, repo, tmp_path, make):
    folder = hicode.folder = make(repo)
    write(folder, FILES)
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    git_before = contents(repo / ".git")
    run = hicode.run(WORK, "--patch", tmp_path / "run.patch")
    assert run.result["files_changed"] == ["dos.txt", "link", "new é.bin", "notes.txt", "old.txt", "run.sh"]
    assert contents(repo / ".git") == git_before
    git(copy, "apply", tmp_path / "run.patch")
    assert contents(copy) == contents(folder)
    assert (copy / "run.sh").stat().st_mode & 0o100 and (copy / "link").is_symlink()


def test_from_a_subfolder_the_whole_repository_counts(hicode, repo):
    write(repo, {"sub/a.txt": "a\n"})
    hicode.folder = repo / "sub"
    run = hicode.run(
        [
            edit("a.txt", "a", "b"),
            edit("../notes.txt", "two", "2"),
            shell("seq 900"),
            call("subgoal", next="On"),
            "Done.",
        ]
    )
    assert run.result["files_changed"] == ["notes.txt", "sub/a.txt"]
    assert "\n--- a.txt\n" in hicode.prompt() and "\n--- ../notes.txt\n" in hicode.prompt()


def test_files_in_submodules_count(hicode, repo, tmp_path):
    shutil.copytree(repo, tmp_path / "library")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "../library")
    run = hicode.run(
        [shell("echo x >> library/notes.txt; touch library/new; git init -q fresh; touch fresh/f"), "Done."]
    )
    assert run.result["files_changed"] == ["fresh/f", "library/new", "library/notes.txt"]


def test_what_git_ignores_stays_out_unless_it_is_tracked(hicode, repo):
    write(
        repo, {".gitignore": "*.log\n.env\n", "kept.log": "", ".env": "", ".git/info/exclude": "mine\n", "d/a.log": ""}
    )
    git(repo, "add", "-f", "kept.log")
    command = "echo x | tee kept.log mine d/new; mkdir __pycache__; touch __pycache__/a.pyc; echo '*.log' > .gitignore"
    assert hicode.run([shell(command), "Done."]).result["files_changed"] == [".gitignore", "d/new", "kept.log"]


def test_an_ignored_file_that_a_tool_changed_is_still_reported(hicode, repo):
    write(repo, {".gitignore": ".env\n", ".env": "A=1\n"})
    assert hicode.run([edit(".env", "1", "2"), "Done."]).result["files_changed"] == [".env"]


def test_files_and_folders_can_swap(hicode, repo):
    write(repo, {"a/x": "x", "b/y": "y"})
    run = hicode.run(
        [shell("rm notes.txt; mkdir notes.txt; touch notes.txt/z; rm -r a; mv b c; ln -s c b; touch a"), "Done."]
    )
    assert run.result["files_changed"] == ["a", "a/x", "b", "b/y", "c/y", "notes.txt", "notes.txt/z"]


def test_a_second_run_starts_from_the_files_as_they_are_then(hicode, repo, tmp_path):
    hicode.run([edit("notes.txt", "two", "2"), "Done."])
    write(repo, {"mine.txt": "the user's"})
    run = hicode.run([shell("true"), "Done."], "--patch", tmp_path / "patch")
    assert run.result["files_changed"] == [] and (tmp_path / "patch").read_bytes() == b""


def test_started_from_a_git_hook_with_its_state_in_the_workspace(hicode, repo, monkeypatch):
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo / ".git/index"))
    monkeypatch.setenv("GIT_DIR", ".git")
    monkeypatch.setenv("HICODE_HOME", str(repo / "state"))
    before = contents(repo / ".git")
    assert hicode.run([shell("touch new; git status"), "Done."]).result["files_changed"] == ["new"]
    assert contents(repo / ".git") == before


@pytest.mark.slow
def test_a_file_that_a_job_keeps_rewriting_does_not_end_the_run(hicode, tmp_path):
    job = shell("while :; do seq 50000 > out.txt; done", background=True)
    boundaries = [calls(shell("true"), call("subgoal", next=f"Goal {number}")) for number in range(5)]
    run = hicode.run([job, *boundaries, "Done."], "--patch", tmp_path / "patch")
    assert (run.code, run.result["files_changed"]) == (0, ["out.txt"])


def test_what_changed_only_beside_a_job_is_named_as_perhaps_the_users(hicode, repo):
    save = [shell("sleep 300", background=True), lambda _: write(repo, {"mine": "", "both": ""}) or shell("date >both")]
    assert "may be yours: mine\n" in hicode.run([*save, "Done."]).err


def test_without_commands_the_users_edits_during_a_run_are_not_the_runs(hicode, repo):
    def meanwhile(_):
        write(repo, {"mine": "x"})
        return "Done."

    assert hicode.run([edit("notes.txt", "two", "2"), meanwhile]).result["files_changed"] == ["notes.txt"]
