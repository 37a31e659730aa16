"""The usual stores of credentials in the user's home, less those that the user has revealed."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

_HIDDEN = (
    ".ssh .gnupg .aws .azure .kube .oci .config/gcloud .config/gh .config/glab-cli .config/hub .config/rclone "
    ".netrc .git-credentials .config/git/credentials .docker/config.json .pypirc .gem/credentials .pgpass .my.cnf "
    ".vault-token .terraform.d/credentials.tfrc.json .password-store .local/share/keyrings Library/Keychains "
    ".claude/.credentials.json .codex/auth.json"
)
# Installing packages needs these, so they stay readable.
_REGISTRY_FILES = (
    ".npmrc .yarnrc.yml .cargo/credentials .cargo/credentials.toml .pip/pip.conf .config/pip/pip.conf "
    ".config/uv/uv.toml .config/pypoetry/auth.toml .m2/settings.xml .gradle/gradle.properties .bundle/config"
)
# These are hidden too, but their secrets are also masked, since not every command runs in a sandbox.
_ALSO_MASKED = ".netrc .git-credentials .aws/credentials .config/gh/hosts.yml .docker/config.json .pypirc"


class Credentials:
    def __init__(self, root: Path, reveal: Sequence[str]) -> None:
        self._root = root
        self.revealed = [_real(root / os.path.expanduser(path)) for path in reveal]

    @cached_property
    def hidden(self) -> list[Path]:
        """The real paths of the stores that the model may not read, with none inside another."""
        stores = _in_home(_HIDDEN)
        links = [each for store in stores if os.path.isdir(store) for each in store.glob("*") if os.path.islink(each)]
        paths = {path for path in map(_real, [*stores, *links]) if not self._root.is_relative_to(path)}
        return sorted(path for path in paths if paths.isdisjoint(path.parents) and not self.is_revealed(path))

    @cached_property
    def _hidden_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{path}/" for path in self.hidden)

    def to_mask(self) -> list[Path]:
        """Returns the files whose secrets are masked wherever they turn up in text."""
        keys = sorted(Path(os.path.expanduser("~/.ssh")).glob("id_*"))
        return [*_in_home(_REGISTRY_FILES), *_in_home(_ALSO_MASKED), *(key for key in keys if key.suffix != ".pub")]

    def is_hidden(self, path: Path) -> bool:
        """Whether the model may not read `path`, whose links must be resolved already."""
        return f"{path}/".startswith(self._hidden_prefixes) and not self.is_revealed(path)

    def is_revealed(self, path: Path) -> bool:
        return any(map(_real(path).is_relative_to, self.revealed))


def _in_home(names: str) -> list[Path]:
    home = Path(os.path.expanduser("~"))
    paths = [home / name for name in names.split()]
    if moved := os.environ.get("XDG_CONFIG_HOME"):
        paths += [Path(moved, name.removeprefix(".config/")) for name in names.split() if name.startswith(".config/")]
    return paths


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
