"""Run the benchmarks: python -m benchmarks [--quick] [--only NAME ...] [--publish]"""

import argparse
import asyncio
import compileall
import json
import os
import resource
import ssl
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import trustme

from . import report, scenarios
from .gateway import Gateway
from .subject import NODE_MODULES

OURS = ["trio", "aio", "compat"]
PEERS = ["lark_oapi", "channel", "channel_ws", "node"]
RESULTS = Path("build/benchmarks.json")

#: By name: the scenario, whether the socket has TLS, the clients, and the repeats.
PLAN = {
    "plain": (scenarios.cost, False, [*OURS, *PEERS, "floor", "batched_floor"], 5),
    "tls": (scenarios.cost, True, [*OURS, *PEERS, "floor", "batched_floor"], 5),
    "waiting": (scenarios.waiting, True, ["trio", "aio"], 5),
    "sqlite": (scenarios.sqlite, True, ["trio"], 5),
    "large": (scenarios.large, True, ["trio", "node"], 3),
    "many": (scenarios.many, True, ["trio"], 2),
    "deaf": (scenarios.deaf, True, ["trio", *PEERS], 3),
    "soak": (scenarios.soak, False, ["trio"], 1),
}


async def measure(name, tls, scale, repeats):
    scenario, secure, kinds, planned = PLAN[name]
    kinds = [kind for kind in kinds if kind != "node" or NODE_MODULES.is_dir()]
    figures = defaultdict(lambda: defaultdict(list))

    async def once(*some):
        async with Gateway(tls if secure else None) as gateway:
            if scenario is scenarios.cost:
                found = await scenario(gateway, some, scale)
            else:
                found = {kind: await scenario(gateway, kind, scale) for kind in some}
        for kind in some:
            for figure, value in found[kind].items():
                figures[kind][figure].append(value)

    rounds = range(repeats or planned)
    if scenario is scenarios.deaf:  # it is all waiting, so only the starts are spread out
        tasks = []
        for kind in kinds * len(rounds):
            tasks.append(asyncio.create_task(once(kind)))
            await asyncio.sleep(3 * scale)
        await asyncio.gather(*tasks)
    else:
        for _ in rounds:
            await once(*kinds)
    return {kind: figures[kind] for kind in kinds}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PLAN), default=list(PLAN))
    parser.add_argument("--quick", action="store_true", help="tiny sizes: a check, not a result")
    parser.add_argument("--publish", action="store_true", help="rewrite the figures in docs/")
    args = parser.parse_args()
    if args.publish and (args.quick or set(args.only) != set(PLAN)):
        parser.error("--publish takes a full run")
    # pip has compiled the peers, and would compile us if we were not installed as editable.
    compileall.compile_dir(Path(__file__).parent.parent / "lark_trio", quiet=1)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    results = {}
    with tempfile.NamedTemporaryFile(suffix=".pem") as trusted:
        authority.cert_pem.write_to_path(trusted.name)
        os.environ["SSL_CERT_FILE"] = os.environ["NODE_EXTRA_CA_CERTS"] = trusted.name
        for name in args.only:
            print(f"measuring {name}", file=sys.stderr, flush=True)
            settings = (0.02, 1) if args.quick else (1, None)
            results[name] = asyncio.run(measure(name, tls, *settings))
            RESULTS.parent.mkdir(exist_ok=True)
            RESULTS.write_text(json.dumps(results, indent=1))
    print(report.render(results))
    if args.publish:
        report.publish(results)


if __name__ == "__main__":
    main()
