"""These patterns recognise secrets, which must reach no file or log."""

import re

SECRET_NAME = re.compile(
    r"(^|[-_])(auth|authorization|apikey|secret|cookie|password)($|[-_])"
    r"|(api|access|auth|bearer|session|subscription|private|license)[-_]?(key|token)$"
    r"|^x-.*(key|token)$|^(key|token)$",
    re.IGNORECASE,
)
"""A setting of such a name is refused, so this lets `eos_token` and `prompt_cache_key` pass."""

POSSIBLE_SECRET_NAME = re.compile(
    # Azure's URLs name their host in `blob_storage_authority`.
    r"(?<!_storage_)auth|key|token|secret|cookie|password|credential|^sig$|signature",
    re.IGNORECASE,
)
"""A header of such a name is redacted, and a store's URL may have no such option."""

KEY_IN_TEXT = re.compile(r"\bsk-[\w*-]{8,}|(?<=key=)[^\s&'\"]+|(?<=bearer )\S+", re.IGNORECASE)
"""This finds a key whose value we do not know, such as one in an imported error."""
