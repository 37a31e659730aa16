"""The rules of the input line: keys, completion and the menu."""

import pytest
from helpers import write
from hypothesis import given, strategies
from prompt_toolkit.document import Document
from prompt_toolkit.input.vt100_parser import Vt100Parser

from hicode.ui.repl.completion import Completions, Paths
from hicode.ui.repl.keyboard import Translator, as_old_code
from hicode.ui.repl.picker import Picker
from hicode.workspace.location import Location

CODES = {
    "[13;2u": "\x1b\r",
    "[27;2;13~": "\x1b\r",
    "[13;129u": "\r",
    "[27u": "\x1b",
    "[99;5u": "\x03",
    "[1089::99;5u": "\x03",
    "[98;3u": "\x1bb",
    "[9;2u": "\x1b[Z",
    "[127;3u": "\x1b\x7f",
    "[27;2;65~": "A",
    "[57414u": "\r",
    "[57419u": "\x1b[A",
    "[1;129A": "\x1b[A",
    "[3;65~": "\x1b[3~",
    "[1;5C": "\x1b[1;5C",
    "[99;9u": "",
    "[57441u": "",
    "[9999999u": "",
    "[I": "",
    "[<0;3;4M": "",
    "[?62;4c": "",
    "]11;rgb:0/0/0\x07": "",
    "P>|tmux\x1b\\": "",
}


@pytest.mark.parametrize(("sequence", "old"), CODES.items())
def test_a_sequence_becomes_its_keys_old_code_or_nothing(sequence, old):
    assert as_old_code(f"\x1b{sequence}") == old


def keys_of(pieces):
    pressed = []
    translator = Translator(Vt100Parser(pressed.append), lambda: None)
    for piece in pieces:
        translator.feed(piece)
    translator.flush()
    return [(each.key, each.data) for each in pressed]


@given(
    strategies.lists(strategies.sampled_from(["x", "\x1b[200~a\x1b[13;2u\x1b[201~", *(f"\x1b{s}" for s in CODES)])),
    strategies.integers(1, 7),
)
def test_keys_are_the_same_however_the_input_is_split(parts, size):
    text = "".join(parts)
    assert keys_of(text[at : at + size] for at in range(0, len(text), size)) == keys_of([text])


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("inv", "src/billing/invoice.py"),
        ("INVB", "src/billing/invoice_builder.py"),
        ("sbib", "src/billing/invoice_builder.py"),
        ("blinv", "src/billing/invoice.py"),
        ("bill", "src/billing/"),
        ("test_inv", "tests/test_invoice.py"),
        ("[id]", "app/[id]/"),
        ("^\\", None),
    ],
)
def test_the_closest_path_comes_first(typed, first):
    files = ["tests/test_invoice.py", "src/billing/invoice_builder.py", "src/billing/invoice.py", "app/[id]/page.tsx"]
    files.append("db/0026_drop_table_links_and_add_event_price_and_more.py")
    assert next(Paths(files).best(typed), None) == first


@pytest.mark.parametrize("in_git", [True, False])
def test_completion_offers_new_files_and_ignored_ones_only_by_their_start(repo, tmp_path, in_git):
    folder = repo if in_git else tmp_path / "plain"
    write(folder, {".gitignore": "node_modules", "node_modules/deep.js": "", "src/my deep.py": ""})
    completer = Completions({}, Location.find(folder))

    def offered(text):
        return [each.text for each in completer.get_completions(Document(text), None)]

    assert offered("see @deep") == ['@"src/my deep.py"']
    assert offered("@node_modules/d") == ["@node_modules/deep.js"]
    assert offered("me@deep") == []


@pytest.mark.parametrize(
    ("own_words", "typed", "answer"),
    [
        ("", "2", 1),
        ("", "7", None),
        ("", "BIG new", 2),
        ("", "none such", None),
        ("or say", "N", 1),
        ("or say", "not that", "not that"),
        ("or say", "8080", "8080"),
        ("or say", "", None),
    ],
)
def test_what_typing_in_a_menu_chooses(own_words, typed, answer):
    picker = Picker(["big", "small", "new big"], own_words, {"n": 1})
    picker.retype(typed)
    assert picker.answer == answer
