"""Puts a session together from its parts."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hicode import settings as configuration
from hicode.agent import reporting
from hicode.agent.children import Children
from hicode.agent.environment import Environment, HookedEnvironment, NextRequest
from hicode.agent.ladder import Ladder, Rung
from hicode.agent.loop import Agent
from hicode.agent.replies import Replies
from hicode.agent.subgoals import Subgoals
from hicode.api.agents import agent_for, system_prompt
from hicode.api.supplied import Supplied
from hicode.api.workers import ChildWorkers
from hicode.check.protection import with_test_configuration
from hicode.customs import Unused
from hicode.errors import UsageError
from hicode.events import FORMAT_VERSION, Configured, Info, LastStep, Report, SessionStarted, UserMessage
from hicode.inbox import Inbox
from hicode.mcp.config import from_repository
from hicode.mcp.servers import Servers
from hicode.memory.budget import ASSUMED_WINDOW, Budget
from hicode.memory.modes import MODES
from hicode.memory.state import Memory
from hicode.memory.tokens import estimate
from hicode.models import endpoint
from hicode.models.base import Model
from hicode.models.remote import RemoteModel
from hicode.models.rungs import on_rung, rung_name, rungs_of, vet_ladder
from hicode.models.tokenizer import cached_tokenizer
from hicode.repository.environment import Repository
from hicode.session.changes import Changes
from hicode.session.context import Asker, Context
from hicode.session.journal import Journal, Listener
from hicode.session.log import SessionLog
from hicode.session.past.archive import Archive
from hicode.session.store import HISTORY_COPIES, Store, state_home
from hicode.settings import Manner, Settings, Trust, user_file
from hicode.workspace.files import Files
from hicode.workspace.git.checkpoints import Checkpoints
from hicode.workspace.location import Location
from hicode.workspace.moving_in.reading import NOT_TRUSTED, read_customs
from hicode.workspace.process.approval import Approval, Approver
from hicode.workspace.process.sandbox import Sandbox
from hicode.workspace.process.shell import Shell
from hicode.workspace.scratch import scratch_folder
from hicode.workspace.secrets import Secrets


@dataclass(frozen=True)
class Setup:
    """All that a session is made from."""

    location: Location
    settings: Settings
    model: Model | None  # none for a session that is opened only to take changes back
    stored: SessionLog | None = None
    listeners: Sequence[Listener] = ()
    approver: Approver | None = None
    environment: Environment | None = None  # none for the repository
    manner: Manner = field(default_factory=Manner)
    notes: Sequence[Info] = ()  # for the user, before all else
    inbox: Inbox = field(default_factory=Inbox)  # its messages reach the model before its next reply
    asker: Asker | None = None


@dataclass(frozen=True)
class Parts:
    journal: Journal
    environment: HookedEnvironment
    subgoals: Subgoals
    archive: Archive
    agent: Agent | None


def settings_for(
    location: Location,
    given: dict[str, Any],
    trust: Trust,
    warn: Callable[[str], None],
    spelled: Callable[[str], str] = configuration.as_flag,
) -> Settings:
    """Returns the settings for a workspace, with its servers, and what is set up there for other agents."""
    unused: list[Unused] = []

    def noting(path: Path, risky: dict[str, Any]) -> bool:
        if not (is_trusted := trust(path, risky)):
            unused.append(Unused(location.shown(path), ", ".join(risky), NOT_TRUSTED, is_told=True))
        return is_trusted

    settings = configuration.load(location.root, given, noting, spelled)
    try:
        settings = replace(settings, mcp_servers=from_repository(location.root, noting) | settings.mcp_servers)
    except UsageError as error:  # the file is other agents' too, and the task may be to mend it
        warn(f"{error} Going on without it.")
        unused.append(Unused(".mcp.json", "", str(error), is_told=True))
    customs = read_customs(location, settings, trust)
    return replace(settings, customs=replace(customs, unused=(*unused, *customs.unused)))


def connect(settings: Settings, announce: Callable[[str], None] = lambda text: None) -> Model:
    """Returns the model; of a ladder, the first, once every rung has been vetted."""
    if settings.ladder:
        vet_ladder(settings, announce)
        return connect(rungs_of(settings)[0])
    if settings.local:
        from hicode.models.embedded import EmbeddedModel

        return EmbeddedModel(settings, announce)
    return RemoteModel(endpoint.resolve(settings), settings)


def ladder_for(settings: Settings, journal: Journal, replies: Replies) -> Ladder | None:
    return Ladder(connect_rungs(settings, replies.model), journal, replies) if settings.ladder else None


def connect_rungs(settings: Settings, first: Model) -> list[Rung]:
    rungs = rungs_of(settings)[: settings.most_attempts]
    models = [first, *map(connect, rungs[1:])]
    return [Rung(rung_name(model, rung), model, rung) for model, rung in zip(models, rungs, strict=True)]


def _childrens_rung(settings: Settings) -> Rung | None:
    """Connects to the children's own model now, so that a missing key is told before any work."""
    if not settings.child_model:
        return None
    own = replace(on_rung(settings, {"model": settings.child_model, "effort": None}), local=False)
    return Rung(settings.child_model, connect(own), own)


def kind_of(environment: Environment | None) -> str:
    return type(environment).__name__ if environment else ""


def locate_to_reopen(folder: Path) -> Location:
    """Finds the workspace of a folder, even one that is gone, if a session was started there."""
    location = Location.find_again(folder)
    if location.start.is_dir():
        return location
    for log in Store(location.root).sessions():
        if getattr(next(log.events(), None), "cwd", "") == str(location.start):
            return location
    raise UsageError(f"{folder} is not a folder.")


def reopen(here: Location, wanted: str | None, kind: str = "") -> tuple[SessionLog, Location]:
    """Finds the stored session that is to go on in this kind of environment, and the place where it ran."""
    store = Store(here.root)
    alike = (log for log in store.sessions() if getattr(next(log.events(), None), "environment", kind) == kind)
    log = store.find(wanted) if wanted is not None else next(alike, None) or store.find(None)
    header = next(log.events(), None)
    if not isinstance(header, SessionStarted):
        raise UsageError(f"Session {log.id} is empty. Start a new one.")
    if header.environment != kind:
        raise UsageError(f"Session {log.id} was in {header.environment or 'a repository'}, and can go on only there.")
    has_damaged_it = any(log.folder.glob(f"{HISTORY_COPIES}*"))
    if wanted is None and not has_damaged_it and here.of_other_repositories([header.repository]):
        raise UsageError(
            f"The latest session, {log.id}, was in another repository that had this path. Name it to use it anyway."
        )
    if not Path(header.root).is_dir():
        raise UsageError(f"Session {log.id} was in {header.root}, which is no longer a folder.")
    location = Location.find_again(Path(header.cwd))
    return log, location if str(location.root) == header.root else Location(Path(header.root), location.start)


def assemble(setup: Setup, closing: ExitStack) -> Parts:
    """Builds a session's parts, and leaves their cleaning up to `closing`."""
    secrets = Secrets(setup.location, setup.settings.reveal)
    settings, journal = setup.settings, _journal(setup, secrets, closing)
    replies = Replies(setup.model, journal, rungs_of(settings)[0]) if setup.model else None
    budget = replies.budget if replies else lambda: Budget(ASSUMED_WINDOW)
    is_coding = setup.environment is None
    archive = Archive(setup.location, journal.log, journal.history, closed=settings.no_history or not is_coding)
    environment: HookedEnvironment
    if setup.environment is None:
        environment = _repository(
            setup,
            journal,
            secrets,
            budget,
            archive,
            lambda *how: subgoals.close(*how),
            lambda: replies and replies.model,
            closing,
        )
    else:
        environment = Supplied(setup.environment, journal, budget)
    subgoals = Subgoals(journal, environment, budget)
    if replies is None:
        return Parts(journal, environment, subgoals, archive, None)
    mode = settings.memory or journal.history.mode_name
    overview = journal.history.overview if setup.stored else environment.overview()
    is_guided = is_coding and settings.is_guided
    system = environment.prompt() if is_guided else system_prompt(MODES[mode], environment.prompt())
    system = f"{system}\n\n{overview}".rstrip()
    if (mode, system) != (journal.history.mode_name, journal.view.system):
        journal.record(Configured(mode, system, overview, is_guided))
    for note in setup.notes:
        journal.record(note)
    if is_coding and (news := settings.customs.news_of_unused()):
        journal.warn(news)
    closing.callback(archive.keep)
    workers = ChildWorkers(journal, replies, archive, environment, setup.environment, _childrens_rung(settings))
    agent = agent_for(settings, journal, replies, subgoals, environment, archive)
    agent.inbox, agent.children = setup.inbox, Children(journal, replies, environment, workers, settings.max_steps)
    agent.ladder = ladder_for(settings, journal, replies) if is_coding else None
    closing.callback(replies.close)
    agent.offer_tools(NextRequest(environment.tools()))
    return Parts(journal, environment, subgoals, archive, agent)


def _journal(setup: Setup, secrets: Secrets, closing: ExitStack) -> Journal:
    location = setup.location
    log = setup.stored or Store(location.root).create()
    closing.callback(log.close)
    journal = Journal(
        log, Memory(count=cached_tokenizer() or estimate), endpoint.secrets(), list(setup.listeners), secrets.mask
    )
    if setup.stored:
        log.lock()
        journal.load(reporting.recover)
    else:
        closing.callback(lambda: log.discard() if journal.last_index(UserMessage) is None else None)
        journal.record(
            SessionStarted(
                FORMAT_VERSION,
                log.id,
                str(location.root),
                str(location.cwd),
                location.identity,
                kind_of(setup.environment),
            )
        )
    return journal


def _repository(
    setup: Setup,
    journal: Journal,
    secrets: Secrets,
    budget: Callable[[], Budget],
    archive: Archive,
    close_subgoal: Callable[[Report, LastStep], None],
    model: Callable[[], object],
    closing: ExitStack,
) -> Repository:
    location, settings, log = setup.location, setup.settings, journal.log
    protected = with_test_configuration(settings.protect, location)
    changes = Changes(
        Checkpoints(location, Store(location.root).checkpoints, log.id, protected),
        journal,
        lambda: shell.has_jobs,
        secrets.is_copy,
    )
    closing.callback(changes.close)
    sandbox = Sandbox(location, settings, guarded=[state_home(), user_file().parent], warn=journal.warn)
    closing.callback(sandbox.close)
    shell = Shell(location, log.outputs, endpoint.secrets(), sandbox, log.end_mark, secrets)
    closing.callback(shell.close)
    changes.recover()
    servers = Servers(settings, location.root, journal.warn)
    closing.callback(servers.close)
    scratch = None if settings.read_only else closing.enter_context(scratch_folder(log.id, location.root))
    approval = Approval(settings, sandbox, _masking(setup.approver, journal) if setup.approver else None)
    files = Files(location, protected, scratch, secrets.credentials.is_hidden, approval.withholds)
    context = Context(files, shell, journal, changes, budget, approval, secrets, setup.asker)
    parts = archive, servers, setup.manner, close_subgoal
    if not settings.is_guided:
        return Repository(settings, context, *parts)
    from hicode.repository.guided.environment import GuidedRepository  # other runs start sooner without it

    return GuidedRepository(settings, context, *parts, model=model, inbox=setup.inbox)


def _masking(ask: Approver, journal: Journal) -> Approver:
    return lambda question: ask(replace(question, detail=journal.masked(question.detail)))
