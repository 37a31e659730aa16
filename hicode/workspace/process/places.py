"""Guesses from a command's text where it will work. It errs towards too many places."""

import glob
import os
import re
from itertools import islice, pairwise
from pathlib import Path

from hicode.workspace.process.commands import Part, parts_of, readings

MOST_WORDS = 2000
LONGEST_PATH = 1000
MOST_MATCHES = 200
MOST_FOLDERS = 8
_WORD = re.compile(r"[\w./~@+-]+")
_QUOTED = re.compile(r"""(?<=["'])[\w./~@+ -]+(?=["'])""")
_PATTERN = re.compile(r"(?=.*[*?]).{1,300}")
_IN_PLACE = re.compile(r"\b(sed|perl)\b[^|;&\n]* (-[a-z]*i|--in-place)| -delete\b")
_LISTS_FILES = re.compile(r"\b(find|xargs|ls-files)\b|\b(grep|rg) [^|;&\n]*?(?<!\S)-[a-z]*l")
_OPENS_NO_FILE = {"echo", "printf", "ls", "test", "stat"}
_WRITES_ITS_FILES = re.compile(
    r"(>|rm|rmdir|unlink|mv|tee|touch|truncate|shred|chmod|patch|git (rm|mv|checkout|restore)) "
    r"|(sed|perl) (.* )?(-[a-zA-Z]*i|--in-place)|find .* -delete|awk .*-i inplace|.* --(write|fix|in-place)( |$)"
)


def named_in(command: str, cwd: Path, with_patterns: bool) -> list[Path]:
    """Returns the paths that a command may name, though few of them exist.

    They are its own words and the paths in its scripts and patches, from each folder that it enters.
    """
    parts = parts_of(command)
    loose = _WORD.findall(command)
    words = loose if parts is None else [word for part in parts for word in part]
    names = [*words, *_QUOTED.findall(command), *(word for word in loose if "/" in word)]
    names += re.findall(r"(?m)^(?:---|\+\+\+) [ab]/(\S+)", command)
    names += re.findall(r"(?:\$PWD|\$\{PWD\}|\$\(pwd\))\"?/([\w./@+-]+)", command)
    names = [name for name in dict.fromkeys(names) if len(name) <= LONGEST_PATH][:MOST_WORDS]
    patterns = [word for word in words if with_patterns and "/" in word and _PATTERN.fullmatch(word)][:MOST_FOLDERS]
    paths = []
    for folder in _entered(words, cwd):
        matches = [each for pattern in patterns for each in islice(glob.iglob(pattern, root_dir=folder), MOST_MATCHES)]
        paths += [folder / os.path.expanduser(name) for name in names + matches]
    return paths


def files_in(command: str, cwd: Path, only_written: bool) -> list[Path]:
    """Returns the files that a command plainly opens or writes. What a program finds by itself is not among them."""
    parts = parts_of(command) or _rough_parts(command)
    written, others = list[str](), re.findall(r"""(?<!<)<\s*["']?([^\s"'<>;&|()]+)""", command)
    for words in (reading for part in parts for reading in readings(part)):
        if _WRITES_ITS_FILES.match(" ".join(words)):
            written += words[1:]
        elif words[0] in ("cp", "ln", "install", "rsync"):
            written += [words[-1], *(f"{words[-1]}/{os.path.basename(each)}" for each in words[1:-1])]
        elif words[0] in ("sort", "curl", "wget"):
            written += [word for flag, word in pairwise(words) if flag in ("-o", "-O", "--output")]
        others += () if words[0] in _OPENS_NO_FILE else words[1:]
        written += [word[3:] for word in words if words[0] == "dd" and word.startswith("of=")]
    others += [re.split("[=:@]", word)[-1] for word in others]  # as in --file=a and HEAD:a

    def paths(words: list[str]) -> list[Path]:
        found = []
        for word in [word for word in dict.fromkeys(words) if 0 < len(word) <= LONGEST_PATH and "\0" not in word]:
            for folder in folders:
                name = re.sub(r"^\$\{?HOME\b\}?", "~", re.sub(r"^\$\{?PWD\b\}?", ".", word))
                name = os.path.expanduser(name)
                matches = islice(glob.iglob(name, root_dir=folder), MOST_MATCHES) if _PATTERN.fullmatch(name) else ()
                found += [folder / each for each in (name, *matches)]
        return found

    folders = _entered([word for part in parts for word in part], cwd)
    return paths(written) + ([] if only_written else list(filter(os.path.lexists, paths(others))))


def _rough_parts(command: str) -> list[Part]:
    """Splits a line that cannot be parsed at its operators, whatever is quoted."""
    pieces = [tuple(_WORD.findall(piece)) for piece in re.split(r"[;&|\n]", command)]
    targets = re.findall(r""">\s*["']?([^\s"'<>;&|()]+)""", command)
    return [*filter(None, pieces), ("", *_WORD.findall(command)), *((">", target) for target in targets)]


def _entered(words: list[str], cwd: Path) -> list[Path]:
    folders = [cwd]
    for word, following in pairwise(words):
        if word in ("cd", "pushd", "-C") and len(folders) < MOST_FOLDERS:
            entered = (folder / os.path.expanduser(following) for folder in reversed(folders))
            folders += islice(filter(os.path.isdir, entered), 1)
    return folders


def rewrites_found_files(command: str) -> bool:
    """Whether the command rewrites files that it finds as it goes."""
    return bool(_LISTS_FILES.search(start := command[:2000]) and _IN_PLACE.search(start))
