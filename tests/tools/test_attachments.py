"""Files that go with a message, and the model's questions."""

import pytest
from helpers import write
from tools.testing.scripted import call

from hicode.text.mentions import mentioned_files


@pytest.mark.parametrize(
    ("text", "mentions"),
    [
        ("See @a.py, (@src/) and `@a.py`.", [("a.py", 1, None), ("src/", 1, None)]),
        (
            '@"my notes" @my\\ notes @app/[id]. 看@a.py的',
            [("my notes", 1, None), ("app/[id]", 1, None), ("a.py", 1, None)],
        ),
        ("@a.py:3 @a.py#L5-9 @a.py#L2:2", [("a.py", 3, 1), ("a.py", 5, 5), ("a.py", 2, 1)]),
        ("me@a.py @a.pyc @a.py.bak @property @. @/ @src/gone.py", []),
        ("```\n@a.py\n```", []),
        ('@a.py <attached name="a.py">\nunsaved @src/\n</attached>', []),
    ],
)
def test_which_files_a_message_mentions(text, mentions):
    assert mentioned_files(text, {"a.py", "src/", "my notes", "app/[id]", ".", "/"}.__contains__) == mentions


def test_a_mentioned_file_is_read_as_the_model_would_read_it(hicode, repo):
    long = "".join(f"def f{number}():\n    return {number}\n" for number in range(3000))
    secret = "sk-live-8f3a9c2e7b1d4f6a0c5e"
    write(repo, {"long.py": long, ".env": f"API_TOKEN={secret}\n", "sub/AGENTS.md": "Use tabs.", "sub/x.bin": "\0\0"})
    script = [call("write", path="notes.txt", content="new\n"), "Done."]
    run = hicode.run(script, "--no-verify", task="see @notes.txt @long.py @.env @sub/x.bin")
    prompt = hicode.prompt(0)
    assert all(part in prompt for part in ("2\ttwo", "Its outline", "API_TOKEN=", "Use tabs.", "it is binary"))
    assert secret not in prompt + run.out and "return 2999" not in prompt
    assert (repo / "notes.txt").read_text() == "new\n"


def test_a_message_takes_only_so_many_files(hicode, repo):
    write(repo, {f"f{number}.txt": f"text-{number}\n" for number in range(22)})
    run = hicode.run(["Done."], "--no-verify", task=" ".join(f"@f{number}.txt" for number in range(22)))
    assert "text-19" in hicode.prompt() and "text-20" not in hicode.prompt() and "full: f20.txt, f21.txt" in run.err


def test_where_nobody_is_there_the_model_decides(hicode):
    assert "say in your final answer what you assumed" in hicode.tool(call("ask", question="Which?", choices=["a"]))


def test_a_guided_model_cannot_ask(hicode, server, monkeypatch):
    monkeypatch.setenv("HICODE_GUIDED", "1")
    hicode.run(lambda body: "Done.", "--no-verify")
    assert "ask" not in [tool["function"]["name"] for tool in server.requests[0]["tools"]]
