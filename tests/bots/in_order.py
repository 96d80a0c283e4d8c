"""Writes each run's start and end to runs.txt. A message is "/<kind of line> <line> <n>"."""

import os
import random

import trio

import lark_trio
from lark_trio import filters

client = lark_trio.Client.from_env(timing=lark_trio.Timing(lease=3))
runs = os.open("runs.txt", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@client.on_message(filters.command("chat"))
@client.on_message(filters.command("user"), ordered="user")
@client.on_message(filters.command("key"), ordered=lambda message: message.arguments.split()[0])
async def handle(message):
    os.write(runs, f"start {message.arguments} {os.getpid()}\n".encode())
    await trio.sleep(random.uniform(0.02, 0.15))
    os.write(runs, f"end {message.arguments} {os.getpid()}\n".encode())
