"""What the user can see of the model's background jobs, and do to them."""

from hicode.errors import UsageError
from hicode.events import Notice
from hicode.session.context import Context
from hicode.text.prompts import section, tagged
from hicode.text.strings import one_line
from hicode.workspace.process.shell import Job


class JobControls:
    def __init__(self, context: Context) -> None:
        self._shell, self._journal = context.shell, context.journal

    def running(self) -> list[Job]:
        return self._shell.jobs

    def numbered(self, number: str) -> Job:
        if job := next((job for job in self.running() if str(job.number) == number), None):
            return job
        raise UsageError(f"No job {number} is running. /jobs lists them.")

    def title(self, job: Job) -> str:
        return one_line(self._journal.masked(job.command), 200)

    def stop(self, job: Job) -> None:
        """Stops a job, and tells the model, which may be counting on it."""
        self._shell.stop_job(job)
        self._journal.record(Notice("job", tagged(section("conversation", "job-stopped", command=self.title(job)))))
