"""Each app's real Feishu adapter, cut off from the rest of the app.

A function here builds the adapter and has it put each message's text in `heard`, from the place
where it would pass the message on. It returns the adapter's own start and stop.
"""

import asyncio


def _redirect_the_live_domain(platform) -> None:
    """For an app that offers only "feishu" and "lark", and takes their URLs from the SDK."""
    import lark_oapi.core.const

    lark_oapi.core.const.FEISHU_DOMAIN = platform.domain


def _login(platform) -> dict[str, str]:
    return {"app_id": platform.app_id, "app_secret": platform.app_secret}


def astrbot(platform, heard):
    from astrbot.core.platform.sources.lark.lark_adapter import LarkPlatformAdapter

    class Events(asyncio.Queue):
        def put_nowait(self, event):
            heard.put_nowait(event.message_str)

    config = {"id": "lark", "domain": platform.domain, **_login(platform)}
    adapter = LarkPlatformAdapter(config, {}, Events())
    return adapter.run, adapter.terminate


def nanobot(platform, heard):
    _redirect_the_live_domain(platform)
    from nanobot.bus.queue import MessageBus
    from nanobot.channels.feishu.runtime import FeishuChannel

    class Bus(MessageBus):
        async def publish_inbound(self, message):
            heard.put_nowait(message.content)

    channel = FeishuChannel({"allow_from": ["*"], **_login(platform)}, Bus())
    return channel.start, channel.stop


def qwenpaw(platform, heard):
    from qwenpaw.app.channels.feishu.channel import FeishuChannel

    channel = FeishuChannel(None, True, bot_prefix="", domain=platform.domain, **_login(platform))
    channel.set_enqueue(lambda message: heard.put_nowait(message["content_parts"][0].text))
    return channel.start, channel.stop


def langbot(platform, heard):
    from langbot.pkg.platform.adapters.lark.adapter import LarkAdapter
    from langbot_plugin.api.definition.abstract.platform.event_logger import AbstractEventLogger
    from langbot_plugin.api.entities.builtin.platform import events, message

    class Logger(AbstractEventLogger):
        async def info(self, text, *args, **kwargs):
            print(text)

        debug = warning = error = info

    async def listen(event, adapter):
        heard.put_nowait(event.message_chain.get_first(message.Plain).text)

    config = {"domain": platform.domain, "enable-webhook": False, **_login(platform)}
    adapter = LarkAdapter(config, Logger())
    adapter.register_listener(events.MessageReceivedEvent, listen)
    return adapter.run_async, adapter.kill


def hermes(platform, heard):
    _redirect_the_live_domain(platform)
    from gateway.config import PlatformConfig
    from plugins.platforms.feishu.adapter import FeishuAdapter

    async def listen(event):
        heard.put_nowait(event.text)

    adapter = FeishuAdapter(PlatformConfig(enabled=True, extra=_login(platform)))
    adapter.set_message_handler(listen)
    return adapter.connect, adapter.disconnect
