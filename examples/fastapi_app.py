"""A bot inside a FastAPI app. Run it: uvicorn examples.fastapi_app:app

With several workers, one serves the bot and the others stand by.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Response

import lark_trio.aio

client = lark_trio.aio.Client.from_env()


@client.on_message()
async def echo(message: lark_trio.Message) -> None:
    await message.reply(message.text or "Yes?")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with client:
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/ready")
async def ready(response: Response) -> dict[str, str]:
    state = client.status.state
    response.status_code = 200 if state in ("connected", "standby") else 503
    return {"state": state}
