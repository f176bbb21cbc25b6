"""A script that counts a pattern's matches. It runs apart, since `re` has no time limit."""

import faulthandler
import marshal
import re
import sys

_MOST_BYTES = 1 << 30


def main() -> None:
    pattern, flags, seconds = marshal.load(sys.stdin.buffer)
    # This ends the process even if its parent has been killed.
    faulthandler.dump_traceback_later(2 * seconds, exit=True)
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    texts = marshal.loads(sys.stdin.buffer.read())
    answer: list[int] | str
    try:
        try:
            compiled = re.compile(pattern, flags)
        except re.error:
            compiled = re.compile(re.escape(pattern), flags)
        answer = [len(compiled.findall(text)) for text in texts]
    except Exception as error:
        answer = str(error) or type(error).__name__
    sys.stdout.buffer.write(marshal.dumps(answer))


if __name__ == "__main__":
    main()
