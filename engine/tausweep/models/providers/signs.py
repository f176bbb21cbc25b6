"""One table of signs classifies providers' errors, and the first match decides."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from tausweep.errors import (
    CapReached,
    Certainty,
    ContentFiltered,
    ContextOverflow,
    Declined,
    EndpointError,
    MalformedCall,
    ModelError,
    Overloaded,
    ProviderError,
    RateLimited,
    RequestRefused,
    TimedOut,
    TransientError,
)
from tausweep.models.providers.preset import Preset

_ANY = range(1000)
_NOT_429 = frozenset(_ANY) - {429}
_NOT_RETRIED = frozenset(range(500)) - {429}


@dataclass(frozen=True)
class Sign:
    """A kind of error reply. It matches if its statuses, words and presets all do."""

    error: type[ProviderError]
    cause: str
    """This and the remedy may hold the blanks of `classify.py`, such as `{model}`."""
    remedy: str = ""
    statuses: Container[int] = _ANY
    """An error inside a 200 has the status that its code stands for, or else 200."""
    words: tuple[str, ...] = ()
    """Regular expressions, of which one must be found, in any letter case. They search the
    message, after `code=…` for each code or type, `param=…`, `retryable=…` and `should-retry=…`."""
    unless: str | None = None
    only: Callable[[Preset], bool] | None = None
    """It picks the providers to which the sign applies, if its words are too vague for all."""
    certainty: Certainty = "likely"
    """How much `rejections.py` must see before an `EndpointError` stops anything."""


_UNPARSED = "could not parse the model's tool call"
_FILTERED = "filtered the request"
_TOO_LARGE = "allows this account no request so large"
_NO_CREDIT = "is out of credit", "Add credit or raise the account's spending limit, then resume."
_DAILY = "Resume when it is renewed, or move to a higher tier."
_BAD_KEY = "{lacks}", "{new_key}"
_NO_MODEL = "does not serve {model}", "Check the model's name, and that this key may use it."
SERVER_FLAG = "--(?:enable-auto-tool-choice|tool-call-parser|jinja)"
_INPUT = r"\b(inputs?|prompt|context|messages?|conversation)"

ERROR_PATTERNS = (
    # What the model generated. These come first, since they quote it, and it may say anything.
    Sign(
        MalformedCall,
        _UNPARSED,
        words=(
            "code=(tool_use_failed|output_parse_failed|malformed_(function|tool)_call)",
            "error parsing tool call|failed to parse input at pos|match the expected peg-",
            "tokens remaining in message header|while expecting start token|HarmonyError",
            "model produced (an )?invalid (sequence|tool)",
        ),
    ),
    Sign(
        RequestRefused,
        "cannot continue this conversation",
        words=("items are not persisted|failed to parse tool call arguments",),
    ),
    Sign(
        MalformedCall,
        _UNPARSED,
        statuses=(200, 500),
        words=(
            r"(fail\w*|error|unable|not)( to)? pars\w+ .{0,30}(tool|function)[ _-]?call",
            r"(tool|function)[ _-]?call pars\w+ (fail|error)",
            "output .{0,30}does not match the expected",
        ),
    ),
    Sign(
        MalformedCall,
        _UNPARSED,
        statuses=(200, 500),
        words=("failed to parse JSON|empty function name|XML syntax error|invalid character '",),
        only=lambda preset: preset.parses_tools,
    ),
    Sign(
        CapReached,
        "withheld a reply that reached its cap",
        statuses=_NOT_RETRIED,
        words=("code=max_tokens_exceeded|(output limit|max_\\w*tokens) (was|has been) reached",),
    ),
    # The account.
    Sign(
        RateLimited,
        "has too much credit reserved by requests in flight",
        words=("in_flight_budget_exhausted",),
    ),
    Sign(EndpointError, *_NO_CREDIT, statuses=(402,), certainty="sure"),
    Sign(
        EndpointError,
        *_NO_CREDIT,
        # "Exceeded your current quota" is absent on purpose: Gemini says it of ordinary throttling.
        words=(
            r"insufficient[ _](\w+[ _])?(balance|credit|funds)|insufficient_(user_)?quota|余额不足",
            r"(balance|credits?)[ _](\w+ ){0,2}(too low|depleted|exhausted|insufficient)",
            "(out of|not enough|used all available) credits|exceeded_current_quota|arrearage",
            r"budget(_| has been )exceeded|exceeded ?budget|usage_limit_exceeded",
            r"spend_limit_(exceeded|reached)|(exceeded|reached) .{0,30}spend(ing)? (cap|limit)",
            "billing_not_active|billing_hard_limit|organization_on_hold|reached your specified",
        ),
        certainty="sure",
    ),
    Sign(
        ModelError,
        "has used up its daily quota for {model}",
        _DAILY,
        statuses=(429,),
        words=(r"PerDay\w*PerModel|too many tokens per day",),
        certainty="sure",
    ),
    Sign(
        EndpointError,
        "has used up its daily quota",
        _DAILY,
        statuses=(429,),
        words=("PerDay",),
        certainty="sure",
    ),
    Sign(EndpointError, *_BAD_KEY, statuses=(401,)),
    Sign(
        EndpointError,
        *_BAD_KEY,
        words=("API key (not valid|expired)|pass a valid API key|(invalid|incorrect).api.key",),
    ),
    Sign(
        EndpointError,
        *_BAD_KEY,
        statuses=(403,),
        words=(
            "code=(ExpiredToken|UnrecognizedClient|InvalidSignature|IncompleteSignature)",
            "security token .{0,40}(expired|invalid)|bearer token has expired|API key is valid",
        ),
    ),
    Sign(
        EndpointError,
        "is behind a proxy that wants credentials",
        "Put the user and password in the proxy's URL.",
        statuses=(407,),
    ),
    # The server's load.
    Sign(
        Overloaded,
        "ran out of the context that its slots share",
        "Start the server with a larger -c, or lower --concurrency.",
        words=("context size has been exceeded",),
    ),
    # Unlike a rate limit, this must not hold up the other models on the same quota.
    Sign(Overloaded, "has no capacity for {model}", words=("code=capacity_exhausted",)),
    Sign(Overloaded, "is still loading {model}", words=("code=ModelNotReady",)),
    Sign(TimedOut, "gave up waiting for the model", words=("code=ModelTimeout",)),
    Sign(RateLimited, "asks for a lower rate", statuses=(200, 503), words=("slow[ _]down",)),
    Sign(Overloaded, "cannot serve {model} just now", statuses=_NOT_429, words=("retryable=true",)),
    Sign(TimedOut, "gave up waiting for the model", statuses=(504, 524)),
    # The conversation.
    Sign(RequestRefused, _TOO_LARGE, statuses=(400, 413), words=("tokens per (min|hour|day)",)),
    Sign(
        ContextOverflow,
        "cannot fit the conversation in {model}",
        statuses=_NOT_429,
        words=(
            "context[ _](length|window|size|limit).{0,40}(exceed|overflow| only )",
            "(exceed|maximum|longer than|greater than).{0,40}context[ _](length|window|size|limit)",
            # A field's path, as in `messages[3].id`, is about that field alone.
            _INPUT + r"[ _][^.:]{0,40}too[ _](long|large)",
            _INPUT + r" (length|token).{0,40}(exceed|(should|must) be (\[|<|less)|greater than)",
            _INPUT + r" exceeds? .{0,20}(length|token limit)|too many (input|prompt) tokens",
            r"(exceed\w*|longer than) .{0,20}(model|input|prompt|sequence) (length|token limit)",
            "exceeds the maximum number of tokens allowed|maximum (input|prompt) length",
            "reduce the length of the (messages|prompt)",
            r"`inputs` tokens \+ `max_new_tokens`|max_tokens must be at least 1, got -",
        ),
    ),
    Sign(RequestRefused, _TOO_LARGE, statuses=(413,)),
    Sign(RequestRefused, _TOO_LARGE, words=("request[ _]too[ _]large",)),
    Sign(
        ContentFiltered,
        _FILTERED,
        statuses=range(500),  # A 5xx that names the filter is its outage, not its verdict.
        words=(
            "content[ _](filter|policy|moderation|management policy|exists risk)",
            r"code=(\w+_policy_violation|(bio|cyber)_policy|refusal|data_?inspection_?failed|1301)\b",
            "(inappropriate|unsafe|sensitive) content|considered high risk|prohibited_content",
            "flagged as potentially violating|limited access to this content for safety",
        ),
    ),
    Sign(ContentFiltered, _FILTERED, statuses=(403,), words=("code=moderated",)),
    Sign(
        ContentFiltered,
        _FILTERED,
        statuses=range(500),
        words=("code=invalid_prompt",),
        only=lambda preset: preset.openai_api,
    ),
    Sign(RequestRefused, "refused the request", statuses=(200,), words=("code=invalid_prompt",)),
    # The setup.
    Sign(
        ModelError,
        "is not set up for tool calls with {model}",
        "Start the server with {flags}.",
        words=(SERVER_FLAG,),
    ),
    Sign(
        ModelError,
        "has a chat template for {model} that refuses this history",
        "Such a template refuses a history that begins with the assistant, as τ³'s does, or that "
        "holds tool results: serve the model with another.",
        words=("roles must alternate|no user query found|first message must be .{0,10}user",),
    ),
    Sign(
        ModelError,
        "cannot apply the chat template of {model}",
        "Serve the model with a template that takes system prompts, tools and their results.",
        words=(r"jinja.?exception|jinja2\.exceptions|TemplateError|error rendering prompt",),
    ),
    Sign(
        EndpointError,
        "redirects elsewhere",
        "Set {url} to the final address: a key does not follow redirects.",
        statuses=range(300, 400),
    ),
    Sign(
        ModelError,
        "cannot call tools with {model}",
        "Choose a model that can, or an agent that needs none (--agent react).",
        statuses=_NOT_RETRIED,
        words=("does not support tools|support tool use|tool calling.? is not supported",),
    ),
    Sign(
        ModelError,
        "does not offer {model} in this region",
        "Choose another model or provider.",
        statuses=_NOT_RETRIED,
        words=("region_restricted|model is not available in your (region|country)",),
    ),
    Sign(
        ModelError,
        *_NO_MODEL,
        statuses=_NOT_RETRIED,
        words=(
            "model_not_found|DeploymentNotFound|model_decommissioned|model_not_available",
            "not a valid model ID|(invalid|unknown)[ _]model|model not exist",
            r"model \S{1,200} (does not exist|not found)",
        ),
    ),
    Sign(
        ModelError,
        "serves {model} only through an inference profile",
        "Put the profile's prefix, such as `us.` or `global.`, before the model's id.",
        statuses=(400,),
        words=("on-demand throughput isn.t supported",),
    ),
    Sign(
        ModelError,
        *_NO_MODEL,
        statuses=(400, 403),
        words=(
            "model identifier is invalid|access to the model|not available for this account",
            "not authorized to perform: bedrock",
        ),
    ),
    Sign(ModelError, *_NO_MODEL, statuses=(404,), words=("model",)),
    Sign(
        ModelError,
        "has nothing at the address used for {model}",
        "Check {url}, which mostly ends in /v1, the `api` setting and the model's name.",
        statuses=(404, 405),
    ),
    Sign(
        EndpointError,
        "denied access",
        "Check that {caller} may use {model} from this network.",
        statuses=(403,),
        certainty="possible",  # A firewall says the same of one request's text.
    ),
    Sign(
        ModelError,
        "rejects a parameter for {model}",
        "Change or remove that parameter in the model's settings.",
        statuses=(400, 422),
        words=(
            r"param=\w|(unsupported|unknown)[ _](parameter|value)|unrecognized request argument",
            r"unknown name|extra inputs are not permitted|extra_forbidden",
            r"\b(temperature|top_[pk]|max_(completion_|output_)?tokens|reasoning[_.]effort|seed)\b",
            r"\b(tool_choice|parallel_tool_calls|budget_tokens|output_config|service_tier)\b",
            r"cache_control|anthropic-(version|beta)|thinking\.type|adaptive thinking",
            r"inferenceConfig|toolChoice|extraneous key|maximum tokens you requested",
            r"effort parameter|property \S{1,80} is unsupported|\btools(\.\d|\[\d)",
        ),
        unless=r"\b(messages|input|contents)(\.\d|\[\d|\W{1,4}\d)|param=(messages|input)",
    ),
    # Any other reply goes by the server's advice, and then by its status.
    Sign(Declined, "says not to try again", statuses=(429,), words=("should-retry=false",)),
    Sign(RateLimited, "is limiting the rate", statuses=(429,)),
    Sign(TransientError, "failed", words=("should-retry=true",)),
    Sign(RequestRefused, "refused the request", words=("should-retry=false",)),
    Sign(TransientError, "failed", words=("code=ModelErrorException",)),
    Sign(TransientError, "failed", statuses=(408, 409, 425, 498, 499)),
    Sign(RequestRefused, "refused the request", statuses=range(400, 500)),
    Sign(TransientError, "failed"),
)
