"""Turns the blocks of an editor's prompt into a line, as the user would have typed it."""

import base64
import contextlib
import mimetypes
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from hicode.errors import UsageError
from hicode.text.mentions import as_mention
from hicode.text.prompts import section
from hicode.ui.slash.lines import SHELL
from hicode.workspace.location import Location

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def line(blocks: Sequence[Block], location: Location, folder: Path, window: int) -> str:
    """Join the blocks into one message. Pictures and other data are written to `folder`, and named by their paths."""
    room = window  # in characters, so attached text may fill about a quarter of it
    first = blocks[0].text.lstrip() if blocks and isinstance(blocks[0], schema.TextContentBlock) else ""
    is_for_shell = SHELL.match(first) or re.match(r"/verify\b", first)  # attachments are only named, lest they run
    words, documents = "", []
    for number, block in enumerate(blocks, 1):
        if isinstance(block, schema.TextContentBlock):
            words += block.text
            continue
        name, text = _attachment(block, location, folder / f"attachment-{number}")
        mention = shlex.quote(name) if is_for_shell else as_mention(name)
        words += f"{' ' * bool(words[-1:].strip())}{mention} "
        if text is None or is_for_shell or _is_as_saved(location.cwd / name, text):  # then the mention brings it
            continue
        if len(text) <= room:
            room -= len(text)
            documents.append(section("notices", "attached", name=name, text=text))
        elif (location.cwd / name.partition("#")[0]).is_file():
            documents.append(section("notices", "not-attached", name=name))
        else:
            raise UsageError(f"{name} has {len(text):,} characters, and {room:,} fit. Save it, and name the file.")
    if not words.strip():
        raise UsageError("The message is empty. Say what to do.")
    return "\n\n".join([words.strip(), *documents])


def _is_as_saved(path: Path, text: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return path.is_file() and path.stat().st_size <= 8 * len(text) and path.read_text(encoding="utf-8") == text
    return False


def _attachment(block: Block, location: Location, stem: Path) -> tuple[str, str | None]:
    """Return an attachment's path or address, and its text if the editor sent that too."""
    match block:
        case schema.ImageContentBlock():
            return _save_data(block.data, block.mime_type, stem), None
        case schema.ResourceContentBlock():
            return _path_or_uri(block.uri, location), None
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as document):
            return _path_or_uri(document.uri, location), document.text
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as data):
            return _save_data(data.blob, data.mime_type or mimetypes.guess_type(data.uri)[0], stem), None
    raise UsageError("hicode takes no audio. Send text, files or pictures.")


def _path_or_uri(uri: str, location: Location) -> str:
    if not uri.startswith(("file:///", "file://localhost/")):
        return uri
    parts = urlsplit(uri)
    path = location.shown(Path(unquote(parts.path)))
    return f"{path}#{parts.fragment}" if parts.fragment else path  # such as the lines of a selection


def _save_data(encoded: str, media_type: str | None, stem: Path) -> str:
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise UsageError("An attachment is not valid base64. Attach it again.") from None
    path = stem.with_suffix(
        ".webp" if media_type == "image/webp" else mimetypes.guess_extension(media_type or "") or ""
    )
    path.write_bytes(data)
    return str(path)
