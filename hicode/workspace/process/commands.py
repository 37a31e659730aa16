"""Splits a command line into the things that it would do, with a real bash parser."""

import re
import shlex
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

# The words of one simple command, or (">", target) for a redirection that writes.
Part = tuple[str, ...]

_WRAPPERS = {"env", "sudo", "doas", "xargs", "timeout", "nohup", "command", "exec", "nice", "time", "find", "setsid"}
_WRAPPERS |= {"stdbuf", "builtin", "watch", "uv", "uvx", "poetry", "pipx", "npx", "python", "python3"}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_ASSIGNMENT = re.compile(r"\w+\+?=")
_GIT_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace"}
_DESTROYS_OR_PUBLISHES = re.compile(
    r"git (push|restore|filter-branch|filter-repo|prune|update-ref)( |$)|git clean(?!.* (-[a-z]*n|--dry-run))"
    r"|git reset .*--(ha|me)|git (checkout|switch) (.* )?(--|-[a-z]*[fBC]|--force|--discard-changes)( |$)"
    r"|git checkout (?!(.* )?-b )(\S+ \S|\S*(\.[a-zA-Z/]|\.$|/$|\*))"  # paths rather than a branch
    r"|git stash (-\S+ )*(drop|clear)|git (branch|tag) (.* )?(-[a-z]*[DdfM]|--delete|--force)"
    r"|git reflog (expire|delete)|git gc .*--prune|git worktree remove"
    r"|(rm|mv) (.*[ /])?\.git([/ *]|$)|find .*-name \.git (?!.*-prune).*(-delete|rm )"
    r"|(npm|pnpm|yarn|cargo|uv|poetry) (.* )?publish( |$)|twine upload|docker (image )?push"
    r"|gh (pr (create|merge)|release create)"
)
_NEEDS_CREDENTIALS = re.compile(
    r"git (push|fetch|pull|clone|ls-remote|submodule|lfs|commit|tag|merge|rebase|cherry-pick|revert)( |$)"
    r"|(npm|pnpm|yarn|cargo|uv|poetry) (.* )?publish( |$)|twine upload|docker (image )?(push|pull)"
    r"|gh (pr|issue|run|release) "
)
_WRITES_GIT_CONFIG = re.compile(
    r"git (push|branch) (.* )?(-[a-z]*u[a-z]*|--(un)?set-upstream\S*)( |$)|git (pull|fetch) (.* )?--set-upstream"
    r"|git (branch|checkout|switch) (.* )?(-t|--track\S*)( |$)|git submodule (add|init|update .*--init)"
    r"|git remote (add|rename|remove|rm|set-url|set-branches) "
    r"|git config (?!(.* )?(--get|get |--global|--system|--file|-f ))((.* )?\w\S*\.\S+ \S|(.* )?(--)?unset)"
)
_CANNOT_READ_CREDENTIALS = re.compile(
    r"(cd|echo|true|git(?!.* --no-index))( .*)?|(cat|head|tail)( -\w+| \d+)*", re.DOTALL
)
_ONLY_LOOKS = re.compile(
    r"(cd|pwd|ls|cat|head|tail|wc|nl|grep|rg|echo|sleep|which|true|diff|stat|file|cut)( .*)?"
    r"|sed -n [\d,;$p]+( [^- ]\S*)*|find(?!.* -(delete|exec|ok|fprint|fls)).*"
    r"|git (status|log|diff|show|blame|grep|ls-files|rev-parse)(?!.* --output)( .*)?"
)


class _Opaque(Exception):
    """What a command line would run cannot be told from its text."""


def parts_of(command: str) -> list[Part] | None:
    """Splits a command line into parts. Returns None if it cannot be parsed, or decides what to run as it runs."""
    parts = _parsed(command)
    return None if parts is None else list(parts)


@lru_cache(maxsize=8)  # permission, rules and checkpoints each ask about the same command
def _parsed(command: str) -> tuple[Part, ...] | None:
    try:
        return tuple(_parse(command))
    except (_Opaque, RecursionError, ValueError):
        return None


def starts_with(part: Part, rule: Part) -> bool:
    return len(part) >= len(rule) and all(map(fnmatchcase, part, rule))


def readings(part: Part) -> list[Part]:
    """Returns the part, and what it may come down to without assignments, wrappers, folders and git's own options."""
    words = part
    while words and _ASSIGNMENT.match(words[0]):
        words = words[1:]
    is_wrapped = bool(words) and (_program(words[0]) in _WRAPPERS or "foreach" in words)
    found = [part]
    for start in range(len(words) if is_wrapped else min(len(words), 1)):
        program, rest = _program(words[start]), words[start + 1 :]
        while program == "git" and rest and rest[0].startswith("-"):
            rest = rest[2:] if rest[0] in _GIT_OPTIONS_WITH_VALUE else rest[1:]
        found.append((program, *rest))
    return found


def is_run_by(part: Part, programs: Collection[str]) -> bool:
    """Whether the first word after any assignments is one of these programs."""
    return _program(next((word for word in part if not _ASSIGNMENT.match(word)), "")) in programs


def is_risky(part: Part) -> bool:
    """Whether the part destroys git's state or publishes something."""
    return any(_DESTROYS_OR_PUBLISHES.match(" ".join(reading)) for reading in readings(part))


def needs_credentials(part: Part) -> bool:
    """Whether the part may need the user's credentials, for a server or for a signature."""
    return any(_NEEDS_CREDENTIALS.match(" ".join(reading)) for reading in readings(part))


def writes_git_config(part: Part) -> bool:
    """Whether the part plainly stores something in the repository's config, such as an upstream or a remote."""
    return any(_WRITES_GIT_CONFIG.match(" ".join(reading)) for reading in readings(part))


def cannot_read_credentials(part: Part) -> bool:
    """Whether the part plainly cannot read a store of credentials."""
    return bool(_CANNOT_READ_CREDENTIALS.fullmatch(" ".join(part)))


def _program(word: str) -> str:
    return word.rpartition("/")[2]


def _parser() -> Any:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _parse(command: str) -> Iterator[Part]:
    root = _parser().parse(command.encode()).root_node
    if root.has_error or re.search(r"\w\\\n\w", command):  # bash joins such a word; the parser splits it
        raise _Opaque
    yield from _walk(root)


def _walk(node: Any) -> Iterator[Part]:
    children = node.named_children
    if node.type == "command":
        yield from _command(node)
    elif node.type in ("declaration_command", "unset_command"):
        yield tuple(_word(child) for child in node.children)
    elif node.type == "variable_assignment" and node.parent.type not in ("command", "declaration_command"):
        yield (_word(node),)  # PATH=... changes what an allowed name runs
    elif node.type == "file_redirect":
        operator = next(child.type for child in node.children if not child.is_named)
        target = next(map(_word, node.children_by_field_name("destination")), "-")
        if ">" in operator and target != "/dev/null" and not ("&" in operator[1:] and re.fullmatch(r"\d+|-", target)):
            yield (">", target)
    elif node.type == "heredoc_redirect":
        is_quoted = re.search(rb"['\"\\]", next(child.text for child in children if child.type == "heredoc_start"))
        if not is_quoted and b"`" in node.text:  # the parser does not see these substitutions
            raise _Opaque
    elif node.type in ("word", "regex") and re.search(rb"(?<!\\)(`|\$\()", node.text):
        raise _Opaque
    for child in children:
        yield from _walk(child)


def _command(node: Any) -> Iterator[Part]:
    name = node.child_by_field_name("name")
    if name is None or re.search(rb"[$`*?{]", name.text):
        raise _Opaque
    words = [_word(child) for child in node.named_children if not child.type.endswith("_redirect")]
    # The parser takes arguments that follow a redirection for more of its target.
    statement = node
    while statement.parent.type in ("list", "pipeline") and statement.next_named_sibling is None:
        statement = statement.parent
    if statement.parent.type == "redirected_statement":
        for redirect in statement.parent.children_by_field_name("redirect"):
            words += map(_word, redirect.children_by_field_name("destination")[1:])
            words += map(_word, redirect.children_by_field_name("argument"))
    yield (part := tuple(words))
    for program, *rest in readings(part)[1:]:
        if program in ("eval", "trap"):
            yield from _parse(" ".join(rest))
        elif program in _SHELLS:
            flag = next((index for index, word in enumerate(rest) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
            if flag is not None:
                yield from _parse(next((word for word in rest[flag + 1 :] if not word.startswith("-")), ""))
            elif not any("." in word or "/" in word for word in rest):  # with no script it runs its standard input
                raise _Opaque


def _word(node: Any) -> str:
    text: str = node.text.decode()
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


def only_looks(command: str) -> bool:
    """Whether it is plain that the command writes nothing."""
    parts = parts_of(command)
    return bool(parts) and all(_ONLY_LOOKS.fullmatch(" ".join(part)) for part in parts or ())
