"""A small question to the model, apart from the conversation: it is billed, but joins no prompt and no answer."""

from hicode import cancelling
from hicode.agent.replies import Replies
from hicode.events import Usage
from hicode.memory.tokens import estimate
from hicode.messages import Message, Prompt
from hicode.text.prompts import section

MOST_SECONDS = 90
MOST_TOKENS = 4000  # room to think first
SHARE_OF_TIME_LEFT = 0.25  # the run still has work to do with the answer


def ask_aside(replies: Replies, question: str) -> str:
    """Returns the model's answer, or "" if a limit forbids asking or none comes soon. A failure is not retried."""
    seconds = min(MOST_SECONDS, cancelling.seconds_left() * SHARE_OF_TIME_LEFT)
    if seconds < 1 or not replies.meter.allows(0):
        return ""
    model, counts = replies.model, list[Usage]()
    reply_tokens = min(MOST_TOKENS, replies.budget().reply_tokens)
    prompt = Prompt(section("asides", "role"), (Message("user", question),), reply_tokens=reply_tokens)

    def note(piece: object) -> None:
        if isinstance(piece, Usage):
            counts.append(piece)

    pending = cancelling.in_background(lambda: model.complete(prompt, (), note))
    try:
        cancelling.wait_for_any([pending], seconds)
        if not pending.done() or pending.exception():
            return ""
        completion = pending.result()
        guess = Usage(estimate(prompt.system + question), estimate(completion.text), estimated=True)
        counts.append(completion.usage if completion.usage and completion.usage.input_tokens else guess)
        return "" if completion.cut_off else completion.text
    finally:
        if not pending.done():
            model.abort()
        if counts:
            replies.meter.add(model, counts[-1])
