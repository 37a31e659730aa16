"""Puts a child together from its parent's parts, and runs it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from hicode.agent.children import Assignment
from hicode.agent.environment import Environment, HookedEnvironment, Turn
from hicode.agent.ladder import Rung
from hicode.agent.replies import Replies
from hicode.agent.reporting import report_tool
from hicode.agent.subgoals import Subgoals
from hicode.api.agents import agent_for, system_prompt
from hicode.api.supplied import Supplied
from hicode.events import Configured, Result
from hicode.models.base import Model
from hicode.models.remote import RemoteModel
from hicode.repository.child import ChildRepository
from hicode.repository.environment import Repository
from hicode.session.journal import Journal
from hicode.session.past.archive import Archive
from hicode.workspace import named_agents


class ChildWorkers:
    def __init__(
        self,
        journal: Journal,
        replies: Replies,
        archive: Archive,
        environment: HookedEnvironment,
        supplied: Environment | None,
        own_rung: Rung | None,  # none for the parent's model
    ) -> None:
        self._settings, self._journal, self._replies, self._archive = replies.settings, journal, replies, archive
        self._environment, self._supplied = environment, supplied
        self._own_rung = own_rung
        is_of_use = supplied is None and self.is_offered()
        self._named = named_agents.find(archive.location, journal.warn) if is_of_use else {}

    def can_work(self) -> bool:
        """Returns whether there can be children. The embedded model can serve only one context."""
        if isinstance(self._environment, Supplied):
            has_tools = self._environment.has_tools_for_children()
        else:
            has_tools = not self._settings.is_guided
        return has_tools and isinstance(self._model, RemoteModel)

    def is_offered(self) -> bool:
        return not self._settings.no_delegate and self.can_work()

    def named(self) -> Mapping[str, str]:
        return {name: agent.description for name, agent in self._named.items()}

    def model_name(self) -> str:
        return self._model.name

    @property
    def _model(self) -> Model:
        return self._own_rung.model if self._own_rung else self._replies.model

    def work(self, assignment: Assignment) -> Result:
        assert isinstance(self._model, RemoteModel)
        named = self._named.get(assignment.goal.agent)
        steps = min(assignment.most_steps, (named and named.most_steps) or assignment.most_steps)
        settings = replace((self._own_rung or self._replies).settings, max_steps=steps)
        with ExitStack() as closing:
            journal = self._journal.for_child(assignment.number, assignment.listener)
            closing.callback(journal.log.close)
            replies = Replies(self._model.sibling(), journal, settings)
            replies.meter.parent = self._replies.meter
            closing.callback(replies.close)
            environment: HookedEnvironment
            if self._supplied:
                environment = Supplied(self._supplied, journal, replies.budget, is_child=True)
            else:
                assert isinstance(self._environment, Repository)
                environment = ChildRepository(self._environment, journal, replies.budget, assignment, named, closing)
            mode = self._journal.history.mode
            system = system_prompt(mode, environment.prompt(), role="child")
            journal.record(Configured(self._journal.history.mode_name, system))
            archive = Archive(self._archive.location, journal.log, journal.history, closed=True)
            if assignment.goal.may_recall_parent:
                archive = replace(archive, parent=self._archive)
            subgoals, report = Subgoals(journal, environment, replies.budget), report_tool(has_code=not self._supplied)
            agent = agent_for(settings, journal, replies, subgoals, environment, archive, [report])
            result = agent.run(Turn(assignment.message, assignment.goal.briefing))
            if self._own_rung and result.outcome == "provider_error":
                journal.warn(f"Its model, {self._own_rung.name}, comes from the child_model setting.")
            return result
