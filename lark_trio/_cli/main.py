"""Running a command, and turning an error into one line and an exit status."""

from __future__ import annotations

import importlib
import os
import sys
import traceback

from .._base.env import load_env_file
from .._base.errors import ConfigError, LarkError
from .arguments import WITHOUT_ENV_FILE, make_parser
from .terminal import printable, set_up_logging


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = make_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    set_up_logging(args.log_level, args.json_logs)
    try:
        if getattr(args, "reload", False) and args.supervisor is None:
            from .reload import supervise

            return supervise(args, argv)  # before .env is read, so that each child reads it anew
        if args.command not in WITHOUT_ENV_FILE:
            load_env_file(args.env_file)
        status: int = importlib.import_module(f".{args.command}", __package__).main(args)
        sys.stdout.flush()
    except LarkError as error:
        print(f"lark-trio: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except SyntaxError as error:  # in the bot: it names its line, and the frames are importlib's
        traceback.print_exception(error, limit=0)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 0
    return status
