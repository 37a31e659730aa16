"""The fields between --- lines at the top of a Markdown file, read as leniently as other agents read them."""

import contextlib
import re

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"(?m)^([\w-]+):(.*(?:\n(?:(?:[ \t]|- ).*)?$)*)")
_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|((?:\{[^}]*\}|[^,\s])+)""")


def split(document: str) -> tuple[dict[str, str], str]:
    """Returns a document's fields, and the text after them."""
    document = document.replace("\r\n", "\n")
    if not (found := _FRONT_MATTER.match(document)):
        return {}, document.strip()
    return {key: _value(text) for key, text in _FIELD.findall(found[1])}, document[found.end() :].strip()


def items(value: str) -> list[str]:
    """Returns the items of a field: a YAML list, or words apart by commas or spaces."""
    value = re.sub(r"(?m)^\s*- |(^|\s)#.*", " ", value).strip()
    if value.startswith("[") and value.endswith("]"):
        value = value[1:-1]
    return ["".join(forms) for forms in _ITEM.findall(value)]


def _value(text: str) -> str:
    """Parses a value. Unquoted text is taken as written: people put colons and # in it."""
    if (text := text.strip())[:1] in ("'", '"', ">", "|"):
        import yaml

        with contextlib.suppress(yaml.YAMLError):
            return str(yaml.load(f"key: {text}", yaml.BaseLoader)["key"]).strip()
    return text
