"""What the tests of users' grants and of store apps share."""

from lark_trio import AuthorizationError

SCOPE = "calendar:calendar:readonly"
RESEND = "/app_ticket/resend"


async def whoami(api):
    return (await api.request("GET", "/authen/v1/user_info"))["open_id"]


def as_sender(client, **options):
    """A bot that says whom it could act as, or why not. A message's text is its scopes."""

    @client.on_message(ordered=False)
    async def act(message):
        try:
            await message.reply(await whoami(await message.as_user(message.text, **options)))
        except AuthorizationError as error:
            await message.reply(error.reason)

    return client


def cards_in(chat):
    return [message for message in chat.messages if message.kind == "interactive"]


async def said(chat):
    """The bot's next message that is no card."""
    while (message := await chat.next_message(timeout=30)).kind == "interactive":
        pass
    return message.text


async def log_in(platform, api, chat, *scopes):
    """Grant by the code flow, and return an `Api` that acts as the user."""
    url, ticket = await api.begin_authorization("https://bot.example/back", *scopes)
    await api.finish_authorization(await platform.authorize(chat, url), ticket)
    return await api.as_user(chat.open_id, *scopes)


def sent_to(platform, path):
    return [request for request in platform.requests if request.path.endswith(path)]


def refreshes(platform):
    return [r for r in sent_to(platform, "/token") if b'"refresh_token"' in r.body]
