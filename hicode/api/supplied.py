"""A caller's own environment, as the loop needs it: plain functions become tools."""

import inspect
import re
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import field, make_dataclass
from functools import partial
from typing import Any, get_type_hints

from hicode.agent import arguments
from hicode.agent.environment import Environment, HookedEnvironment, Judgement
from hicode.agent.toolbox import Output, Tool
from hicode.errors import UsageError
from hicode.memory.budget import Budget
from hicode.session.context import cut_hint
from hicode.session.journal import Journal
from hicode.text.strings import clip

_TAKEN = ("subgoal", "recall", "answer")


class Supplied(HookedEnvironment):
    def __init__(
        self, environment: Environment, journal: Journal, budget: Callable[[], Budget], is_child: bool = False
    ) -> None:
        self._is_child = is_child
        self._environment = environment
        self._journal = journal
        self._budget = budget

    def prompt(self) -> str:
        return self._environment.prompt()

    def tools(self) -> Sequence[Tool]:
        given = self._environment.tools_for_children() if self._is_child else self._environment.tools()
        tools = [each if isinstance(each, Tool) else self._as_tool(each) for each in given]
        taken = (*_TAKEN, "report" if self._is_child else "delegate") if self.has_tools_for_children() else _TAKEN
        names = [tool.spec.name for tool in tools]
        for name in names:
            if name in taken or names.count(name) > 1 or not re.fullmatch(r"\w{1,64}", name, re.ASCII):
                raise UsageError(
                    f"A tool cannot be called {name!r}. Give each function a name of its own, of up to 64 letters, "
                    f"digits and _, other than {', '.join(taken)}."
                )
        return tools

    def has_tools_for_children(self) -> bool:
        return bool(getattr(self._environment, "tools_for_children", tuple)())

    def facts(self) -> Sequence[str]:
        facts = () if self._is_child else self._environment.facts()
        return facts.splitlines() if isinstance(facts, str) else [str(fact) for fact in facts]

    def judge(self) -> Judgement:
        judgement = super().judge() if self._is_child else self._environment.judge()
        if not (isinstance(judgement, Judgement) and judgement.outcome in ("verified", "unverified", "failed")):
            raise UsageError(f"judge() must return a Judgement of verified, unverified or failed, not {judgement!r}.")
        return Judgement(judgement.outcome, str(judgement.reason or ""), str(judgement.feedback or ""))

    def _as_tool(self, function: Callable[..., object]) -> Tool:
        name = getattr(function, "__name__", repr(function))
        try:
            given = _arguments_class(_parameters(function))
            spec = arguments.spec(name, inspect.getdoc(function) or name, given)
        except (LookupError, NameError, TypeError, ValueError):
            raise UsageError(
                f"The tool {name} must be a plain function whose parameters are each annotated as str, int, float, "
                "bool, a Literal or a list of these."
            ) from None
        return Tool(spec, lambda text: self._output(function(**vars(arguments.parse(spec, given, text)))))

    def _output(self, returned: object) -> Output:
        text, limit = "" if returned is None else str(returned), self._budget().output_characters
        if len(text) <= limit:
            return Output(text if text.strip() else "[no output]")
        return Output(f"{clip(text, limit)}\n{cut_hint(self._journal.history)}", output_file=self._journal.store(text))


def _parameters(function: Callable[..., object]) -> list[tuple[str, Any, Any]]:
    hints, found = get_type_hints(function), []
    if inspect.iscoroutinefunction(function):
        raise TypeError
    for each in inspect.signature(function).parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError
        found.append((each.name, hints[each.name], each.default))
    return found


def _arguments_class(parameters: list[tuple[str, Any, Any]]) -> type:
    fields = [
        (name, kind, field() if default is inspect.Parameter.empty else field(default_factory=partial(copy, default)))
        for name, kind, default in parameters
    ]
    return make_dataclass("Arguments", fields, kw_only=True)
