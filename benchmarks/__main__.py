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

from . import answering, replicas, report, scenarios
from .gateway import Gateway
from .subject import NODE_MODULES

OURS = ["trio", "aio", "compat"]
PEERS = ["lark_oapi", "channel", "channel_ws", "node"]
BOTS = ["trio", "aio", "lark_oapi", "channel", "node"]
#: Each part's latest full-size results.
RESULTS = Path("build/benchmarks")

#: By name: the scenario, whether it has TLS, the clients, and the repeats.
PLAN = {
    "replies-tls": (answering.replies, True, BOTS, 21),
    "replies-plain": (answering.replies, False, BOTS, 21),
    "streams-tls": (answering.streams, True, BOTS, 2),
    "streams-plain": (answering.streams, False, BOTS, 2),
    "flat": (answering.flat, True, ["trio", "aio"], 2),
    "plain": (scenarios.cost, False, [*OURS, *PEERS, "floor", "batched_floor"], 3),
    "tls": (scenarios.cost, True, [*OURS, *PEERS, "floor", "batched_floor"], 3),
    "waiting": (scenarios.waiting, True, ["trio", "aio"], 5),
    "burst": (scenarios.burst, True, ["trio"], 5),
    "journal": (scenarios.journal, False, ["trio"], 1),
    "replicas": (replicas.replicas, False, ["trio", "by_user", "by_key", "unordered"], 5),
    "large": (scenarios.large, True, ["trio", "node"], 3),
    "many": (scenarios.many, True, ["trio"], 1),
    "deaf": (scenarios.deaf, True, ["trio", *PEERS], 3),
    "soak": (scenarios.soak, False, ["trio"], 1),
}


async def measure(name, tls, scale, repeats):
    scenario, secure, kinds, planned = PLAN[name]
    kinds = [kind for kind in kinds if kind != "node" or NODE_MODULES.is_dir()]
    if scenario.__module__ == answering.__name__:  # these make their own repeats
        async with Gateway(tls if secure else None) as gateway:
            return await scenario(gateway, kinds, scale, repeats or planned)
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


def publish():
    files = {name: RESULTS / f"{name}.json" for name in PLAN}
    if missing := [name for name, file in files.items() if not file.exists()]:
        sys.exit(f"nothing is published until these are measured: --only {' '.join(missing)}")
    report.publish({name: json.loads(file.read_text()) for name, file in files.items()})


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="*", choices=list(PLAN), default=list(PLAN))
    parser.add_argument("--quick", action="store_true", help="tiny sizes: a check, not a result")
    parser.add_argument(
        "--publish",
        action="store_true",
        help="then rewrite RESULTS.rst and the figures in docs/ from each part's latest results",
    )
    args = parser.parse_args()
    if args.publish and args.quick:
        parser.error("--publish takes results at full size: leave out --quick")
    # pip has compiled the peers, and would compile us if we were not installed as editable.
    compileall.compile_dir(Path(__file__).parent.parent / "lark_trio", quiet=1)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    results = {}
    with tempfile.NamedTemporaryFile(suffix=".pem") as trusted:
        authority.cert_pem.write_to_path(trusted.name)
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
            os.environ[variable] = trusted.name
        for name in args.only:
            print(f"measuring {name}", file=sys.stderr, flush=True)
            settings = (0.02, 1) if args.quick else (1, None)
            results[name] = asyncio.run(measure(name, tls, *settings))
            if not args.quick:
                RESULTS.mkdir(parents=True, exist_ok=True)
                (RESULTS / f"{name}.json").write_text(json.dumps(results[name], indent=1))
    print(report.render(results))
    if args.publish:
        publish()


if __name__ == "__main__":
    main()
