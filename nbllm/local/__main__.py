"""Fetch a local model ahead of its first use, and check that it loads."""

import argparse
import asyncio
import sys
from functools import cache

from nbllm.core.errors import NbllmError
from nbllm.core.events import Notice
from nbllm.local import serve


def main() -> None:
    parser = argparse.ArgumentParser("python -m nbllm.local", description=__doc__)
    parser.add_argument("model", nargs="?", default="local", help="such as local/OWNER/REPO")
    name = parser.parse_args().model
    spec = "" if name == "local" else name.removeprefix("local/")
    print_once = cache(print)
    try:
        server = asyncio.run(
            serve(spec, lambda event: print_once(event.text) if isinstance(event, Notice) else None)
        )
    except NbllmError as error:
        sys.exit(str(error))
    print(f"{server.model} is ready.")


if __name__ == "__main__":
    main()
