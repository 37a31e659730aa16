"""The command line. Each command imports what it needs when it runs, so that `--help` stays quick."""

import difflib
import inspect
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hicode import __version__
from hicode.cancelling import Stop
from hicode.errors import ToolError, UsageError
from hicode.text.strings import printable

Folder = Annotated[Path, Option("-C", metavar="DIR", help="Work in this folder.", show_default=False)]
SessionId = Annotated[
    str | None, Argument(metavar="SESSION", help="Six or more characters of its id. Default: the latest here.")
]
Json = Annotated[bool, Option("--json", help="Print JSON lines on standard output.")]
ModelName = Annotated[
    str | None, Option("-m", "--model", metavar="NAME", help="PROVIDER/MODEL. Default: by the keys set.")
]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="Any compatible server; needs no key.")]
Api = Annotated[str | None, Option(metavar="WIRE", help="chat, responses or anthropic.")]
Local = Annotated[bool, Option("--local", help="Run a model in this process. -m may name a GGUF file.")]
Trust = Annotated[bool, Option("--trust", help="Use all of the repository's settings, hooks and servers for this run.")]
MaxSteps = Annotated[int | None, Option(metavar="N", help="Stop after this many replies. Default: 500.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Stop once this much is spent.")]
MaxTime = Annotated[float | None, Option(metavar="SECONDS", help="Stop after this long.")]
Attempts = Annotated[int | None, Option(metavar="N", help="Start afresh, with the lesson, until the check passes.")]
Ladder = Annotated[
    str | None, Option(metavar="RUNGS", help="A MODEL, EFFORT or MODEL@EFFORT for each attempt, with commas.")
]
Effort = Annotated[
    str | None, Option(metavar="LEVEL", help="Reasoning: none, minimal, low, medium, high, xhigh or max.")
]
Window = Annotated[int | None, Option(metavar="N", help="The model's window, in tokens.")]
NoNetwork = Annotated[bool, Option("--no-network", help="Cut commands off from the network.")]
Verify = Annotated[str | None, Option(metavar="CMD", help="The check. Default: detected.")]
NoVerify = Annotated[bool, Option("--no-verify", help="Run no check.")]
Protect = Annotated[list[str] | None, Option(metavar="GLOB", help="Files that must not change. Repeatable.")]
Yes = Annotated[bool, Option("-y", "--yes", help="Ask no questions. The sandbox stays on.")]
Ask = Annotated[bool, Option("--ask", help="Ask before each command and each file change.")]
ReadOnly = Annotated[bool, Option("--read-only", help="Change nothing.")]
NoSandbox = Annotated[bool, Option("--no-sandbox", help="Let commands write anywhere.")]
NoHistory = Annotated[bool, Option("--no-history", help="Show the model nothing of other sessions.")]
Memory = Annotated[
    str | None,
    Option(
        metavar="MODE",
        help="hierarchical (default), full, plan-only, no-summary, no-recall, no-summary-no-recall or masking.",
    ),
]
Tasks = Annotated[Path, Argument(metavar="TASKS.jsonl", help="A task a line, with SWE-bench's fields.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where results go. A second call does what is left.")]
Jobs = Annotated[int, Option(metavar="N", min=1, help="How many run at once.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run them on this Ray cluster.")]
ImpliedYes = Annotated[bool, Option("-y", "--yes", help="Implied: no questions are asked.")]
TotalCost = Annotated[float | None, Option(metavar="USD", help="For all tasks of this call together.")]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"hicode {__version__}")
        raise typer.Exit


def run(
    context: typer.Context,
    task: Annotated[list[str] | None, Argument(metavar="TASK", help="What to do.", show_default=False)] = None,
    folder: Folder = Path(),
    task_file: Annotated[
        str | None, Option(metavar="FILE", help="Read the task from a file; - is standard input.")
    ] = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    api: Api = None,
    local: Local = False,
    effort: Effort = None,
    context_window: Window = None,
    verify: Verify = None,
    no_verify: NoVerify = False,
    allow_failing: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Tests that may go on failing, if they failed before. Repeatable."),
    ] = None,
    protect: Protect = None,
    yes: Yes = False,
    ask: Ask = False,
    read_only: ReadOnly = False,
    no_sandbox: NoSandbox = False,
    no_network: NoNetwork = False,
    trust: Trust = False,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    max_time: MaxTime = None,
    attempts: Attempts = None,
    ladder: Ladder = None,
    memory: Memory = None,
    no_history: NoHistory = False,
    go_on: Annotated[bool, Option("-c", "--continue", help="Go on with the latest session here.")] = False,
    resume: Annotated[str | None, Option(metavar="ID", help="Go on with this session.")] = None,
    json: Json = False,
    patch: Annotated[Path | None, Option(metavar="FILE", help="Write this run's changes, for git apply.")] = None,
    commit: Annotated[bool, Option("--commit", help="Commit this run's changes, if it exits 0.")] = False,
    summary: Annotated[Path | None, Option(metavar="FILE", help="Write an account in Markdown.")] = None,
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> int:
    """Do one task and exit, as in: hicode "fix failing test". With no task, open the REPL."""
    given: dict[str, Any] = dict(locals())
    if task and context.info_name == "hicode":
        _refuse_a_command(task)
    from hicode.ui.cli.launch import launch

    return launch(given)


def sessions(
    folder: Folder = Path(),
    everywhere: Annotated[bool, Option("--all", help="Those of every folder.")] = False,
    json: Json = False,
    delete: Annotated[str | None, Option(metavar="ID", help="Delete this session.")] = None,
    prune: Annotated[float | None, Option(metavar="DAYS", min=0, help="Delete those unused for so long.")] = None,
) -> None:
    """List, delete or prune stored sessions."""
    from hicode.ui.cli import stored

    if delete is None and prune is None:
        stored.list_sessions(folder, everywhere, json)
    else:
        stored.delete_sessions(folder, everywhere, delete, prune, json)


def undo(
    session: SessionId = None,
    redo: Annotated[bool, Option("--redo", help="Bring back what was last undone or rewound.")] = False,
    rewind: Annotated[int | None, Option(metavar="N", help="Go back to the start of subgoal N instead.")] = None,
    everything: Annotated[bool, Option("--all", help="Include what changed while a check or a job ran.")] = False,
    folder: Folder = Path(),
) -> int:
    """Take back the last turn's file changes."""
    from hicode.ui.cli import stored

    return stored.undo(folder, session, redo, rewind, everything)


def show(
    session: SessionId = None,
    folder: Folder = Path(),
    json: Json = False,
    atif: Annotated[bool, Option("--atif", help="Print it in Harbor's trajectory format.")] = False,
) -> None:
    """Show a stored session again."""
    if json and atif:
        raise UsageError("Give --json or --atif, not both.")
    from hicode.ui.cli import stored

    if atif:
        stored.show_trajectory(folder, session)
    else:
        stored.show(folder, session, json)


def recall(
    what: Annotated[list[str] | None, Argument(metavar="N|TEXT", help="A subgoal's number, or text to find.")] = None,
    step: Annotated[int | None, Option(metavar="N", help="One step, with its whole output.")] = None,
    query: Annotated[str | None, Option(metavar="TEXT", help="Text to find, in the subgoal or step if given.")] = None,
    session: Annotated[str | None, Option(metavar="ID", help="Default: the latest here; for text, all here.")] = None,
    folder: Folder = Path(),
) -> None:
    """Print raw steps, or search this repository's sessions."""
    from hicode.ui.cli import stored

    stored.recall(folder, session, " ".join(what or ()), step, query)


def report(
    out: Annotated[Path, Option(metavar="FILE.html", help="Where to write it; - is standard output.")],
    session: SessionId = None,
    folder: Folder = Path(),
) -> None:
    """Write a session as one web page: outcome, diff, subgoals and context size."""
    from hicode.ui.cli import stored

    stored.report(folder, session, out)


def batch(
    tasks: Tasks,
    out: Out,
    memory: Memory = None,
    jobs: Jobs = 4,
    ray: Ray = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    api: Api = None,
    local: Local = False,
    effort: Effort = None,
    context_window: Window = None,
    no_network: NoNetwork = False,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    max_time: MaxTime = None,
    attempts: Attempts = None,
    ladder: Ladder = None,
    max_total_cost: TotalCost = None,
    yes: ImpliedYes = False,
) -> int:
    """Do many tasks, each in its own checkout."""
    given: dict[str, Any] = dict(locals())
    from hicode.ui.cli.launch import launch_batch

    return launch_batch(given)


def compare(
    tasks: Annotated[
        list[Path],
        Argument(metavar="TASKS.jsonl|JOB", help="A task a line, or the folders of Harbor jobs that have run."),
    ],
    out: Out,
    modes: Annotated[str, Option("--memory", metavar="MODES", help="With commas.")] = "hierarchical,full,masking",
    jobs: Jobs = 4,
    ray: Ray = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    api: Api = None,
    local: Local = False,
    effort: Effort = None,
    context_window: Window = None,
    no_network: NoNetwork = False,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    max_time: MaxTime = None,
    attempts: Attempts = None,
    ladder: Ladder = None,
    max_total_cost: TotalCost = None,
    yes: ImpliedYes = False,
) -> int:
    """Do tasks in several memory modes, and judge them by hidden tests."""
    given: dict[str, Any] = dict(locals())
    if len(tasks) == 1 and not tasks[0].is_dir():
        from hicode.ui.cli.launch import launch_batch

        return launch_batch(given | {"tasks": tasks[0]})
    if strays := [str(path) for path in tasks if not path.is_dir()]:
        raise UsageError(f"{strays[0]} is not a folder. Give one tasks file, or the folders of Harbor jobs.")
    for name, parameter in inspect.signature(compare).parameters.items():
        if name not in ("tasks", "out", "yes") and given[name] != parameter.default:
            raise UsageError("Harbor jobs are only read, and name their own modes. Give no flag but --out.")
    from hicode.ui.cli.batches import compare_jobs

    return compare_jobs(tasks, out)


def doctor(
    folder: Folder = Path(),
    model: ModelName = None,
    base_url: BaseUrl = None,
    api: Api = None,
    local: Local = False,
    trust: Trust = False,
    json: Json = False,
    trial: Annotated[bool, Option("--trial", help="Also try a fold, a recall and the cache, for a few cents.")] = False,
) -> int:
    """Try the model, its tool calls, the sandbox, git and the check."""
    given: dict[str, Any] = dict(locals())
    from hicode.ui.cli.launch import launch_doctor

    code = launch_doctor(given)
    if not trial:
        return code
    from hicode.ui.cli.trial import launch_trial

    return launch_trial(given) or code


def acp(
    model: ModelName = None,
    base_url: BaseUrl = None,
    api: Api = None,
    local: Local = False,
    effort: Effort = None,
    context_window: Window = None,
    verify: Verify = None,
    no_verify: NoVerify = False,
    protect: Protect = None,
    yes: Yes = False,
    ask: Ask = False,
    read_only: ReadOnly = False,
    no_sandbox: NoSandbox = False,
    no_network: NoNetwork = False,
    trust: Trust = False,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    max_time: MaxTime = None,
    memory: Memory = None,
    no_history: NoHistory = False,
) -> None:
    """Serve an editor, through the Agent Client Protocol."""
    given: dict[str, Any] = dict(locals())
    from hicode.ui.cli.launch import launch_acp

    launch_acp(given)


def demo(json: Json = False) -> int:
    """Watch a scripted model fix a small project. Needs no key."""
    from hicode.ui.cli.launch import launch_demo

    return launch_demo(json)


COMMANDS = {
    command.__name__: command
    for command in (run, sessions, show, recall, undo, report, batch, compare, doctor, acp, demo)
}
_OTHERS = "\n".join(f"  {name:10}{command.__doc__}" for name, command in COMMANDS.items() if command is not run)
_EPILOG = f"\b\nOther commands (each has --help; use `hicode run TASK` for a task that starts with one):\n{_OTHERS}"


def _refuse_a_command(words: list[str]) -> None:
    """Refuse a task that looks like a misspelt or misplaced command, so that it sets no model to work on the files."""
    commands = [name for name in COMMANDS if name != "run"]
    if meant := difflib.get_close_matches(words[0], commands, n=1, cutoff=1 if words[1:] else 0.8):
        raise UsageError(f"Did you mean `hicode {meant[0]}`? Its flags go after it. For a task, use `hicode run`.")


def dispatch(arguments: list[str]) -> int:
    if arguments == ["help"]:
        arguments = ["--help"]
    # `hicode -C DIR sessions` means the subcommand, as with git.
    position = 2 if arguments[:1] == ["-C"] else 0
    name = next((each for each in arguments[position : position + 1] if each in COMMANDS), None)
    if name:
        arguments = arguments[:position] + arguments[position + 1 :]
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    style = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    app.command(context_settings=style, epilog=_EPILOG if name in (None, "run") else None)(COMMANDS[name or "run"])
    try:
        return int(app(arguments, prog_name=f"hicode {name}" if name else "hicode", standalone_mode=False) or 0)
    except typer.TyperException as error:
        hint = f" If this is a task, put `run` first: hicode run {name} ..." if name not in (None, "run") else ""
        return _fail(f"{error.format_message().rstrip('.')}. See --help.{hint}", 2)
    except (UsageError, ToolError) as error:
        return _fail(str(error), 2)
    except Stop as stop:
        return _fail(stop.reason, 128 + stop.signal_number if stop.outcome == "interrupted" else 3)
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _fail(message: str, code: int) -> int:
    print(f"hicode: {printable(message)}", file=sys.stderr)
    return code
