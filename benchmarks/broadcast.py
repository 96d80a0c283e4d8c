"""How long replies and pages wait during a broadcast, with the platform's rate limits on.

python -m benchmarks.broadcast [--recipients 10000]

It runs in real time on the embedded platform, and 10,000 recipients take about twelve minutes.
A page is a send through the broadcast's own endpoint, so the two share one limit.
"""

import argparse
import statistics
import tempfile

import trio

from lark_trio.testing import Platform


async def measure(recipients, pause, inbox):
    """The broadcast's seconds, each reply's and page's, and how many got it exactly once."""
    replies, pages = [], []
    async with Platform() as platform:
        people = [platform.chat(f"user{n}") for n in range(recipients)]
        asker, on_call, client = platform.chat("Ann"), platform.chat("Bob"), platform.client()

        @client.on_message()
        async def answer(message):
            await message.reply("pong")

        async def ask():
            await asker.say("ping")
            await asker.next_message(timeout=180)

        async def page():
            await client.api.send(on_call.id, "The database is down.")

        async def keep_timing(call, times):
            while True:
                began = trio.current_time()
                await call()
                times.append(trio.current_time() - began)
                await trio.sleep(pause)

        async with platform.serve(client, inbox=inbox), trio.open_nursery() as nursery:
            nursery.start_soon(keep_timing, ask, replies)
            nursery.start_soon(keep_timing, page, pages)
            began, ids = trio.current_time(), [person.id for person in people]
            async for result in client.api.broadcast(ids, "The office is closed.", key="closed"):
                if result.error:
                    raise result.error
            seconds = trio.current_time() - began
            nursery.cancel_scope.cancel()
    return seconds, replies, pages, sum(len(person.messages) == 1 for person in people)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recipients", type=int, default=10_000)
    parser.add_argument("--pause", type=float, default=2, help="seconds between replies or pages")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inbox = f"sqlite:///{folder}/bot.db"
        seconds, replies, pages, once = trio.run(measure, args.recipients, args.pause, inbox)
    print(f"{once} of {args.recipients} got it once, in {seconds:.0f} s")
    for name, times in (("replies", replies), ("pages", pages)):
        median, longest = statistics.median(times) * 1000, max(times) * 1000
        print(f"{len(times)} {name}: median {median:.0f} ms, longest {longest:.0f} ms")


if __name__ == "__main__":
    main()
