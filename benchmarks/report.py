"""Figures as tables, verdicts and a chart."""

import math
import os
import platform
from importlib.metadata import version
from pathlib import Path
from statistics import median

DOCS = Path(__file__).parent.parent / "docs"
BEGIN, END = ".. figures begin\n", ".. figures end\n"
#: The parts whose figures are in the manual. RESULTS.rst has the others, and all targets.
SHOWN = ("replies-tls", "streams-tls", "burst", "replicas", "deaf")
NAMES = {
    "trio": "lark_trio.Client",
    "aio": "lark_trio.aio",
    "compat": "lark_trio.compat",
    "lark_oapi": "lark-oapi",
    "channel": "FeishuChannel",
    "channel_ws": "lark_channel.ws.Client",
    "node": "Node SDK",
    "by_user": "Ordered by user",
    "by_key": "Ordered by a key",
    "unordered": "In no order",
    "floor": "floor",
    "batched_floor": "batched floor",
}
PYTHON_PEERS = ("lark_oapi", "channel", "channel_ws")
_REPLIES = "CPU from an event to its reply in µs, and peak memory in MB"
_STREAMS = "s between a card's updates, CPU per call in µs, and peak memory in MB"
TITLES = {
    "replies-tls": f"Replies, TLS: {_REPLIES}",
    "replies-plain": f"Replies, no TLS: {_REPLIES}",
    "streams-tls": f"100 streams, TLS: {_STREAMS}",
    "streams-plain": f"100 streams, no TLS: {_STREAMS}",
    "flat": "CPU in µs for a request, and for a character of a streamed answer",
    "plain": "No TLS: start in s, idle memory in MB, CPU per event in µs",
    "tls": "TLS: start in s, idle memory in MB, CPU per event in µs",
    "waiting": "1,000 handlers that wait 200 ms",
    "burst": "Events a second in a burst of 20,000",
    "journal": "100,000 waits: start in s and peak memory in MB. The CPU of a replay",
    "replicas": "1, 2 and 4 replicas on Redis, in a burst of 5,000; CPU is in µs per event",
    "large": "Large messages: CPU in ms, and growth of peak memory in MB, by fragments",
    "many": "100 bots in one process; back is in s after a gateway restart",
    "deaf": "Seconds deaf",
    "soak": "Soak: mean CPU per event so far in µs, memory, tasks and descriptors",
}


def number(value):
    if math.isinf(value):
        return "over 100"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values):
    middle, low, high = (number(f(values)) for f in (median, min, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def table(title, rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["=" * width for width in widths]
    lines = (
        "  ".join(map(str.ljust, row, widths)) for row in (rule, rows[0], rule, *rows[1:], rule)
    )
    return f".. table:: {title}\n\n" + "".join(f"   {line.rstrip()}\n" for line in lines)


def ratio(clients, figure, kind, *peers):
    """Against the best of `peers`, within each repeat."""
    best = map(min, zip(*(clients[peer][figure] for peer in peers), strict=True))
    return [own / other for own, other in zip(clients[kind][figure], best, strict=True)]


def _cost_targets(clients, tag):
    peers = [*PYTHON_PEERS, *({"node"} & set(clients))]
    for work, figure, kind, others, limit in (
        ("Burst CPU / best Python peer", "burst", "trio", PYTHON_PEERS, 1),
        ("Sparse CPU / best Python peer", "sparse", "trio", PYTHON_PEERS, None),
        ("compat burst CPU / the SDK's client", "burst", "compat", ["channel_ws"], None),
        ("compat sparse CPU / the SDK's client", "sparse", "compat", ["channel_ws"], None),
        ("Start / lark-oapi", "start", "trio", ["lark_oapi"], 0.2),
        ("Start / lark-channel-sdk", "start", "trio", ["channel", "channel_ws"], 1),
        ("Idle memory / smallest peer", "memory", "trio", peers, 1),
        ("Batched floor, burst / best Python peer", "burst", "batched_floor", PYTHON_PEERS, None),
        ("aio burst CPU / best Python peer", "burst", "aio", PYTHON_PEERS, None),
        ("aio sparse CPU / best Python peer", "sparse", "aio", PYTHON_PEERS, None),
        ("Burst CPU / Node", "burst", "trio", ["node"], None),
    ):
        if set(others) <= set(clients):
            yield f"{work}, {tag}", ratio(clients, figure, kind, *others), limit


def _answering_targets(results):
    for suffix, tag in (("tls", "TLS"), ("plain", "no TLS")):
        replies, streams = (results.get(f"{job}-{suffix}", {}) for job in ("replies", "streams"))
        for kind in ("trio", "aio") if streams else ():
            seconds = streams[kind]["between updates"]
            yield f"100 streams, {kind}, s between updates, {tag}", seconds, 0.3
        for figure in ("sparse", "burst") if replies else ():
            values = ratio(replies, figure, "trio", "lark_oapi", "channel")
            yield f"Reply CPU / best Python peer, {figure}, {tag}", values, 0.6
        more = 1.1 if suffix == "tls" else 1  # for Trio's own TLS stream
        for work, clients, figure, kind, limit in (
            ("Reply CPU / Node, sparse", replies, "sparse", "trio", 1.7 * more),
            ("Reply CPU / Node, burst", replies, "burst", "trio", 1.2 * more),
            ("aio reply CPU / Node, sparse", replies, "sparse", "aio", 2.3 * more),
            ("aio reply CPU / Node, burst", replies, "burst", "aio", 1.3 * more),
            ("Memory with replies / Node", replies, "memory", "trio", 0.5),
            ("CPU per call of 100 streams / Node", streams, "CPU", "trio", None),
            ("aio CPU per call of 100 streams / Node", streams, "CPU", "aio", None),
            ("Memory with 100 streams / Node", streams, "memory", "trio", 0.5),
        ):
            if "node" in clients:
                yield f"{work}, {tag}", ratio(clients, figure, kind, "node"), limit
    for kind, found in results.get("flat", {}).items():
        for work, large, small in (
            ("a request, 500 at once / 1", "request, 500 at once", "request, 1 at once"),
            ("a character, 100 KB / 10 KB", "character of 100 KB", "character of 10 KB"),
        ):
            values = [a / b for a, b in zip(found[large], found[small], strict=True)]
            yield f"CPU for {work}, {kind}", values, 1.25


def targets(results):
    """Each is its name, the values, and the most that their median may be."""
    yield from _answering_targets(results)
    for name, tag in (("tls", "TLS"), ("plain", "no TLS")):
        if name in results:
            yield from _cost_targets(results[name], tag)
    ours = {name: clients["trio"] for name, clients in results.items()}

    def over(name, top, bottom):
        return [a / b for a, b in zip(ours[name][top], ours[name][bottom], strict=True)]

    if "waiting" in ours:
        for kind in ("trio", "aio"):
            yield f"1,000 waiting handlers, {kind}, s", results["waiting"][kind]["seconds"], 3
    if "burst" in ours:
        yield "Seconds for 5,000 acks", [5000 / rate for rate in ours["burst"]["acked"]], 1
    if "journal" in ours:
        for figure in ("start", "memory"):
            values = over("journal", f"{figure}, stored waits", f"{figure}, no waits")
            yield f"With 100,000 stored waits / with none, {figure}", values, 2
        values = over("journal", "ms, replay of 10,000", "ms, replay of 1,000")
        yield "Replay of 10,000 effects / of 1,000", values, 12
    if "replicas" in results:
        for kind, line in (("trio", "chat"), ("by_user", "user"), ("by_key", "key")):
            for size in (1, 2, 4):
                values = ratio(results["replicas"], f"events a second, {size}", "unordered", kind)
                yield f"Time by {line} / with no order, {size} replica(s)", values, 2
    if "many" in ours:
        for figure, limit in (("KB each", None), ("idle %", 1.5), ("back", 10)):
            yield f"100 bots, {figure}", ours["many"][figure], limit
    if "large" in ours:  # linear is 10, and quadratic 100
        for unit, what in (("ms", "time"), ("MB", "memory")):
            for count in (1, 1000):
                values = over("large", f"{unit} 10 MB in {count}", f"{unit} 1 MB in {count}")
                yield f"10 MB / 1 MB in {count:,} fragment(s), {what}", values, 15
    if "soak" in ours:
        yield "Soak, CPU per event at 500k / at 100k", over("soak", "us 500k", "us 100k"), 1.15
        yield "Soak, memory at 500k / at 250k", over("soak", "MB 500k", "MB 250k"), 1.05
        yield (
            "Soak, descriptors at 500k / at 100k",
            over("soak", "descriptors 500k", "descriptors 100k"),
            1,
        )
        yield "Soak, tasks at 500k", ours["soak"]["tasks 500k"], 50
    if "deaf" in ours:
        yield "Deaf after a dropped link, s", ours["deaf"]["dropped"], 1
        yield "Deaf after a black hole, s", ours["deaf"]["black hole"], 21


def render(results, parts_shown=None):
    """With `parts_shown`, only those parts' figures, and no targets."""
    rows = [["Measure", "Result", "At most", "Verdict"]]
    for name, values, limit in targets(results):
        verdict = "" if limit is None else "met" if median(values) <= limit else "**missed**"
        rows.append([name, spread(values), number(limit) if limit else "", verdict])
    libraries = ("trio", "trio-websocket", "lark-oapi", "lark-channel-sdk")
    parts = [
        f"Measured on {os.cpu_count()} cores ({platform.machine()}, {platform.system()}) with "
        f"CPython {platform.python_version()},\n"
        + ", ".join(f"{name} {version(name)}" for name in libraries)
        + ".\n",
        *([] if parts_shown else [table("Targets", rows)]),
    ]
    for name in parts_shown or results:
        clients = results[name]
        figures = list(clients["trio"])
        rows = [["Client", *figures]]
        rows += [
            [NAMES[kind], *(spread(found[f]) for f in figures)] for kind, found in clients.items()
        ]
        if len(figures) > 4:
            rows = [list(row) for row in zip(*rows, strict=True)]
            rows[0][0] = "Figure"
        parts.append(table(TITLES[name], rows))
    return "\n".join(parts)


def chart(clients):
    """Bars for the median, and a line from the least to the most."""
    shown = {kind: found for kind, found in clients.items() if kind != "channel"}
    svg = []
    for panel, (figure, title) in enumerate(
        [("burst", "in a burst"), ("sparse", "one every 2 ms")]
    ):
        left = 190 + 310 * panel
        scale = 240 / max(max(found[figure]) for found in shown.values())
        svg.append(
            f'<text x="{left}" y="22" font-weight="bold">µs of CPU per event, {title}</text>'
        )
        for row, (kind, found) in enumerate(shown.items()):
            values, y = found[figure], 38 + 26 * row
            color = "#2563eb" if "lark_trio" in NAMES[kind] else "#9ca3af"
            low, high = left + min(values) * scale, left + max(values) * scale
            width = median(values) * scale
            svg += [
                f'<rect x="{left}" y="{y}" width="{width:.0f}" height="18" fill="{color}"/>',
                f'<path d="M{low:.0f} {y + 9}H{high:.0f}" stroke="black"/>',
                f'<text x="{high + 6:.0f}" y="{y + 14}">{median(values):.0f}</text>',
            ]
            if not panel:
                svg.append(f'<text x="180" y="{y + 14}" text-anchor="end">{NAMES[kind]}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{50 + 26 * len(shown)}" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(svg) + "\n</svg>\n"
    )


def publish(results):
    page = DOCS / "performance.rst"
    before, _, rest = page.read_text().partition(BEGIN)
    page.write_text(f"{before}{BEGIN}\n{render(results, SHOWN)}\n{END}{rest.partition(END)[2]}")
    heading = "Results\n=======\n\n``docs/performance.rst`` has the method.\n"
    rest = {name: found for name, found in results.items() if name not in SHOWN}
    every = (
        render(results).partition(".. table:: Replies")[0] + render(rest, rest).partition("\n\n")[2]
    )
    (Path(__file__).parent / "RESULTS.rst").write_text(f"{heading}{every}")
    (DOCS / "cpu-per-event.svg").write_text(chart(results["tls"]))
