"""The replay of recordings, on made-up ones."""

import json

import yaml
from tools.benchmarks import recordings

from hicode.models import chat


def test_it_counts_what_is_right_and_notices_a_wrong_parser(tmp_path, monkeypatch, capsys):
    chunks = [{"choices": [{"delta": {"content": "Four."}}]}, {"choices": [{"delta": {}, "finish_reason": "stop"}]}]
    (tmp_path / "a.chunks.txt").write_text("\n".join(map(json.dumps, chunks)))
    request = {"method": "POST", "uri": "https://example.com/v1/responses"}
    response = {"status": {"code": 400}, "parsed_body": {"error": {"message": "No."}}}
    interactions = [{"request": request, "response": response}, {"direction": "sent", "data": {}}]
    (tmp_path / "b.yaml").write_text(yaml.dump({"interactions": interactions}))
    monkeypatch.setattr("sys.argv", ["recordings", str(tmp_path)])
    recordings.main()
    assert "2 of 2 right" in capsys.readouterr().out
    monkeypatch.setattr(chat, "_text", lambda content: "Five.")
    recordings.main()
    assert "1 of 2 right" in capsys.readouterr().out
