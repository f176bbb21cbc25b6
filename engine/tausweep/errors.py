"""Every exception, arranged by whose failure it is.

TausweepError
├── UsageError              bad input: exit 2, with nothing spent
├── ToolError               a tool refuses; the model reads the message
├── AbortEpisode            a tool ends the episode with a scored 0
├── AgentFailure            the agent's failure: a scored 0 with a named stop
│   └── GiveUp              a user's own agent says that it has failed
├── UnusableReply           a customer or judge said nothing usable: asked again
└── ProviderError
    ├── TransientError      retried; if that runs out, the episode is not scored
    │   ├── RateLimited
    │   ├── Overloaded
    │   ├── Unreachable
    │   └── TimedOut
    ├── RequestRefused      this conversation's request, which a retry would not help
    │   ├── ContextOverflow
    │   ├── ContextTooSmall
    │   ├── MalformedCall
    │   ├── CapReached
    │   └── ContentFiltered
    ├── Declined            one request, for a reason that is never the agent's: not scored
    └── EndpointError       every request would fail alike: the endpoint stops
        ├── AgentDown       an agent in another process does not answer
        └── ModelError      the same, for one of the endpoint's models
Halted                      the run is stopping; not an Exception, so an agent cannot swallow it
"""

from typing import Literal

Certainty = Literal["sure", "likely", "possible"]


class TausweepError(Exception):
    """The root of tausweep's errors."""


class UsageError(TausweepError):
    """The input is bad. The message gives the cause and then the remedy."""


class ToolError(TausweepError):
    """Raise this in a tool to refuse a call. The model is shown `Error: {message}`."""


class AbortEpisode(TausweepError):
    """Raise this in a tool to end the episode at once with a reward of 0."""


class AgentFailure(TausweepError):
    """The agent did something that ends its episode with a scored 0."""

    def __init__(self, stop: str, said: str | None = None) -> None:
        super().__init__(stop)
        self.stop, self.said = stop, said


class GiveUp(AgentFailure):
    """Raise this in your agent to end its episode with a scored 0. The reason is stored."""

    def __init__(self, reason: str = "") -> None:
        super().__init__("gave_up", str(reason) or None)


class UnusableReply(TausweepError):
    """A reply of the customer or judge is empty, filtered or not in the form asked for."""


class ProviderError(TausweepError):
    """A request got no usable reply."""

    status: int | None = None
    quote = ""
    """The status and the provider's own words."""
    remedy = ""
    certainty: Certainty = "sure"
    """How sure it is that an `EndpointError` would meet other conversations too."""


class TransientError(ProviderError):
    """A retry may succeed. `wait` is the server's own delay, in seconds, if it gave one."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class RateLimited(TransientError):
    """The provider asks for fewer requests."""


class Overloaded(TransientError):
    """One model has no room for the request just now."""


class Unreachable(TransientError):
    """Nothing answered at the endpoint's address."""


class TimedOut(TransientError):
    """The request exceeded its total time limit."""


class RequestRefused(ProviderError):
    """The provider rejects this one request, or its reply is past our limits."""


class ContextOverflow(RequestRefused):
    """The conversation no longer fits the model's context."""


class ContextTooSmall(RequestRefused):
    """Not even an opening request fits: the configuration is to blame, and not the agent."""


class MalformedCall(RequestRefused):
    """The provider withheld a reply because the model's tool call could not be parsed."""


class CapReached(RequestRefused):
    """The provider withheld a reply because it reached the cap on output tokens."""


class ContentFiltered(RequestRefused):
    """The provider's content filter blocked the request."""


class Declined(ProviderError):
    """A request was turned away, and nothing shows yet that other conversations would be."""


class EndpointError(ProviderError):
    """A bad key, an empty account or a lasting outage. The message gives cause and remedy."""


class AgentDown(EndpointError):
    """An agent in another process does not answer."""


class ModelError(EndpointError):
    """An unknown model or a rejected parameter. The endpoint's other models go on."""


class Halted(BaseException):
    """No more requests may be sent for this episode. The journal keeps what it has."""
