"""--ladder: each failed attempt moves up one rung. The models are scripted."""

import json

import pytest
from helpers import FIX, edit, shell, slow_case, write
from tools.testing.scripted import Fail

from hicode import Session, UsageError
from hicode.api.assembly import Setup, connect
from hicode.api.controls import ControlledSession
from hicode.models.rungs import rungs_of
from hicode.settings import Settings, load, user_file
from hicode.workspace.location import Location

CHECK = ("--verify", "python -m unittest")
FAILS = [edit("calc.py", "a - b", "a * b"), "Done.", "I cannot."]
WINS = [FIX, "It adds now."]
PRICED = """ladder = [
    {model = "small", price = {input = 0, output = 1000}, context_window = 30000},
    {model = "big", effort = "high", price = {input = 0, output = 10000}},
]"""


def configure(text):
    write(user_file().parent, {user_file().name: text})


def asked(server):
    return [(body["model"], body.get("reasoning_effort")) for body in server.requests]


@pytest.mark.parametrize(
    ("written", "rungs"),
    [
        ("a, high\nb@low,", [{"model": "a"}, {"effort": "high"}, {"model": "b", "effort": "low"}]),
        (["@max", {"model": "a"}], [{"effort": "max"}, {"model": "a"}]),
        ("ollama/q:8b,c@20250101,@cf/x", [{"model": "ollama/q:8b"}, {"model": "c@20250101"}, {"model": "@cf/x"}]),
    ],
)
def test_a_rung_is_a_model_an_effort_or_both(written, rungs):
    settings = load(None, {"ladder": written}, lambda *_: True)
    assert list(settings.ladder) == rungs and settings.most_attempts == len(rungs)


@pytest.mark.parametrize("written", ["a@hihg", "a@", [""], [{"yes": True}], [{"price": 3}], [{"model": 3}], 7])
def test_a_rung_that_makes_no_sense_is_refused(written):
    with pytest.raises(UsageError, match="--ladder cannot be"):
        load(None, {"ladder": written}, lambda *_: True)


@pytest.mark.parametrize(
    ("stored", "given", "rungs"),
    [
        ("a,b", {"ladder": "c"}, [("c", None)]),
        ("a,b", {"ladder": ""}, [(None, None)]),
        ("a,b", {"model": "c"}, [("c", None)]),
        ("a,b", {"local": True}, [(None, None)]),
        ("a,b", {"effort": "low"}, [("a", "low"), ("b", "low")]),
        ("low,max", {"effort": "high"}, [(None, "high")]),
        ("low,max", {"model": "c"}, [("c", "low"), ("c", "max")]),
    ],
)
def test_a_higher_source_replaces_a_ladder_that_it_contradicts(stored, given, rungs):
    configure(f'ladder = "{stored}"')
    assert [(each.model, each.effort) for each in rungs_of(load(None, given, lambda *_: True))] == rungs


def test_a_repository_needs_trust_for_a_ladder(repo):
    write(repo, {".hicode.toml": 'ladder = ["a", "b"]'})
    assert [load(repo, {}, lambda *_, answer=answer: answer).most_attempts for answer in (False, True)] == [1, 2]


def test_one_models_price_and_window_are_not_anothers():
    given = {"model": "a", "price": {"input": 1, "output": 2}, "context_window": 8000, "ladder": "low,a,b"}
    rungs = rungs_of(load(None, given, lambda *_: True))
    assert [(bool(each.price), each.context_window) for each in rungs] == [(True, 8000), (True, 8000), (False, None)]


def test_a_failure_moves_up_with_the_lesson_and_each_rung_has_its_bill(hicode, server, buggy, tmp_path):
    configure(PRICED)
    hicode.model = ["--base-url", server.url]
    run = hicode.run([*FAILS, *WINS], *CHECK, "--summary", tmp_path / "s.md")
    assert run.code == 0 and asked(server) == [("small", None)] * 3 + [("big", "high")] * 2
    assert "Attempt 1 failed" in hicode.prompt(3)
    bills = [(each["name"], each["won"], round(each["usage"]["cost"], 6)) for each in run.result["rungs"]]
    assert bills == [("small", False, 0.06), ("big@high", True, 0.4)]
    assert run.result["usage"]["cost"] == pytest.approx(0.46)
    assert "small (1 attempt, $0.06)" in run.err and "big@high (won, 1 attempt, $0.40)" in run.err
    assert "Rung 2: `big@high` (won, 1 attempt, $0.40)" in (tmp_path / "s.md").read_text()


@pytest.mark.slow
def test_the_cost_limit_covers_all_rungs(hicode, server, buggy):
    configure(PRICED)
    hicode.model = ["--base-url", server.url]
    run = hicode.run([*FAILS, *WINS], *CHECK, "--max-cost", 0.25)
    assert (run.code, len(server.requests)) == (3, 4) and not any(each["won"] for each in run.result["rungs"])


@pytest.mark.slow
def test_the_last_rung_repeats(hicode, server, buggy):
    run = hicode.run([*FAILS, *FAILS, *WINS], *CHECK, "--ladder", "low,high", "--attempts", 3)
    assert asked(server) == [("scripted", "low")] * 3 + [("scripted", "high")] * 5
    assert [(each["attempts"], each["won"]) for each in run.result["rungs"]] == [(1, False), (2, True)]


@pytest.mark.slow
def test_a_model_with_no_usable_reply_hands_over_unless_it_is_the_last(hicode, server, buggy):
    run = hicode.run([""] * 6, *CHECK, "--ladder", "a,b,c", "--attempts", 2)
    assert run.result["model_gave_up"] and "".join(model for model, _ in asked(server)) == "aaabbb"


@pytest.mark.slow
def test_a_stopped_turn_goes_on_where_it_was_and_the_next_starts_low(hicode, server, buggy):
    flags, hicode.model = (*CHECK, "--ladder", "a,b,c"), ["--base-url", server.url]
    assert hicode.run([*FAILS, edit("calc.py", "a * 2", "a * 3")], *flags, "--max-steps", 4).code == 3
    run = hicode.run(["Done.", "I cannot.", *WINS], *CHECK, "-c", task="")
    assert [(each["name"], each["won"]) for each in run.result["rungs"]] == [("b", False), ("c", True)]
    assert hicode.run(["Hello."], *flags, "-c").code == 0
    assert "".join(model for model, _ in asked(server)) == "aaabbbcca"


@pytest.mark.parametrize(
    ("flags", "then"),
    [
        ([], ("a", None)),
        (["--ladder", "c"], ("c", None)),
        (["-m", "d"], ("d", None)),
        (["--effort", "low"], ("a", "low")),
    ],
)
def test_a_resume_keeps_the_ladder_unless_a_flag_says_otherwise(hicode, server, flags, then):
    hicode.model = ["--base-url", server.url]
    hicode.run(["Hello."], "--ladder", "a,b", "--no-verify")
    assert hicode.run(["Hello."], "-c", "--no-verify", *flags).code == 0
    assert asked(server) == [("a", None), then]


def test_the_api_tells_of_a_rung_that_could_not_be_tried(server, repo):
    server.pages["/v1/models"], server.script = {"data": [{"id": "small"}]}, [Fail(503, {})]
    with Session(repo, base_url=server.url, ladder="small,large") as session:
        assert any("Rung 2 of the ladder could not be tried" in getattr(each, "text", "") for each in session.events)


@pytest.mark.parametrize("memory", ["full", slow_case("hierarchical")])
def test_no_model_gets_anothers_reasoning_and_the_window_follows(server, buggy, monkeypatch, memory):
    for name in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{name}_API_KEY", "key")
        monkeypatch.setenv(f"{name}_BASE_URL", server.url)
    ladder = [{"model": "anthropic/claude-haiku-4-5", "context_window": 60_000}, "claude-opus-4-5@high", "openai/x"]
    server.script = [*FAILS, *FAILS, *WINS, shell("true"), "Hello."]
    with Session(buggy, ladder=ladder, verify=CHECK[1], yes=True, memory=memory) as session:
        first, second = session.run("fix it"), session.run("greet me")
    assert [each.won for each in first.rungs] == [False, False, True] and len(second.rungs) == 1
    assert first.rungs[0].usage.cost < first.rungs[1].usage.cost and first.rungs[2].usage.cost is None
    assert [server.requests[at].get("max_tokens") for at in (2, 5, 9)] == [10_000, 32_000, 10_000]
    assert '"signature"' in json.dumps(server.requests[2])
    assert not any('"signature"' in json.dumps(server.requests[at]) for at in (3, 6))


def test_the_users_choice_of_model_ends_the_ladder(server, buggy):
    settings = Settings(base_url=server.url, ladder=({"model": "a"}, {"model": "b"}), verify=CHECK[1], yes=True)
    server.script = list(FAILS)
    with ControlledSession(Setup(Location.find(buggy), settings, connect(settings))) as session:
        session.use_model("c")
        result = session.run("fix it")
    assert (result.rungs, result.attempts) == ((), 1) and asked(server) == [("c", None)] * 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--ladder", "openai/a,anthropic/b"], "Rung 2 of the ladder: anthropic needs a key"),
        (["--ladder", "openai/a,openai/b@hihg"], "A rung's effort in --ladder cannot be 'hihg'"),
        (["--ladder", "openai/gpt-4o,openai/b", "--max-cost", 1], "Rung 2 of the ladder: The price of b is unknown"),
        (["--ladder", "a,b", "--local"], "Both local and ladder"),
    ],
)
def test_a_rung_that_cannot_work_is_refused_before_any_request(hicode, server, monkeypatch, flags, words):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    hicode.model = []
    run = hicode.run([], *flags)
    assert run.code == 2 and words in run.err and server.requests == []


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (Fail(404, {"error": {"message": "no"}}), 2, "Did you mean large?"),
        (Fail(400, {"error": {"message": "larg is not a valid model ID"}}), 2, "Rung 2 of the ladder: larg cannot be"),
        (Fail(401, {}), 2, "refused the key"),
        (Fail(503, {}), 0, "Rung 2 of the ladder could not be tried"),
        ("OK", 0, "Rung 1 of 2: small"),
    ],
)
def test_a_name_that_is_not_listed_is_tried_first(hicode, server, reply, code, words):
    server.pages["/v1/models"] = {"data": [{"id": "small"}, {"id": "large"}]}
    run = hicode.run([reply, "Hello."], "--ladder", "small,larg", "--no-verify")
    assert run.code == code and words in run.err
    assert [model for model, _ in asked(server)] == ["larg"] + ["small"] * (code == 0)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["batch", "compare"])
def test_a_batch_climbs_for_each_task(hicode, server, buggy, tmp_path, command):
    if command == "compare":
        pytest.importorskip("scipy")
    task = {"instance_id": "t", "repo": "repo", "base_commit": "main", "problem_statement": "fix", "verify": CHECK[1]}
    write(tmp_path, {"tasks.jsonl": json.dumps(task | {"FAIL_TO_PASS": ["test_calc.py::CalcTest::test_add"]})})
    server.script, hicode.folder = [*FAILS, *WINS] * 2, None
    flags = [command, tmp_path / "tasks.jsonl", "--out", tmp_path / "out", *hicode.model, "--jobs", 1]
    flags += ["--memory", "full,masking"] * (command == "compare")
    assert hicode.command(*flags, "--ladder", "a,b").code == 0
    records = [json.loads(path.read_text()) for path in tmp_path.glob("out/**/results.jsonl")]
    assert {(each["model"], *(rung["won"] for rung in each["rungs"])) for each in records} == {("b", False, True)}
    assert "other settings" in hicode.command(*flags, "--ladder", "a,c").err
