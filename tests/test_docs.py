import re
from dataclasses import fields

from helpers import CHECKOUT
from tools.docs.command_reference import reference

from hicode.settings import Settings
from hicode.ui.slash.commands import NAMES

PAGES = {path: path.read_text() for path in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]}


def page(name):
    return PAGES[CHECKOUT / "docs" / name]


def test_the_command_reference_is_what_help_prints():
    def words(text):  # how typer wraps lines and shows types differs between its versions
        return re.sub(r"<\S+>|\[.*?\]", "", text).split()

    assert words(page("commands.md")) == words(reference()), "python -m tools.docs.command_reference > docs/commands.md"


def test_every_setting_and_repl_command_is_in_the_manual():
    assert [field.name for field in fields(Settings) if f"`{field.name}`" not in page("usage.md")] == ["customs"]
    assert [name for name in NAMES if f"`/{name}" not in page("repl.md")] == []


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), f"{path.name}: {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)", PAGES[linked])
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
