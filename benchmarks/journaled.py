"""A bot with long journals and many waits. The message's text says which:

#ping           nothing
#wait           wait for this user's next message
#effects COUNT  so many writes of state, and then such a wait
"""

import os

import trio

import lark_trio

client = lark_trio.Client(os.environ["APP_ID"], "secret", domain=os.environ["DOMAIN"])
handled = 0


@client.on_message()
async def on_message(message):
    global handled
    job, *count = message.text.split()
    for n in range(int(count[0]) if count else 0):
        await message.state.update(n % 100, lambda value: value + 1, 0)
    handled += 1
    if job != "#wait" or handled % int(os.environ["STEP"]) == 0:
        print("handled", handled, flush=True)
    if job != "#ping":
        await message.wait_for_message(timeout=3600)


trio.run(client.serve)
