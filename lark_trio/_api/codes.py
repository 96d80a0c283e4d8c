"""What each of the platform's error codes means for the request that got it.

The table has the codes of the reference's general list and of each endpoint that the client calls,
and those of other products that ask for a wait or a retry.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import NamedTuple


class Verdict(enum.Enum):
    # Worth a wait. Nothing was done.
    ENDPOINT_LIMIT = enum.auto()
    #: On one chat, message or task, which says nothing of the endpoint's other callers.
    OWN_LIMIT = enum.auto()

    # Worth a retry
    #: A lock or a conflict. Nothing was done.
    BUSY = enum.auto()
    #: A fault of the moment, after which the request may or may not have run.
    PASSING = enum.auto()
    BAD_TOKEN = enum.auto()
    BAD_USER_TOKEN = enum.auto()
    #: Every call fails like this, until somebody changes the app's settings.
    APP_BARRED = enum.auto()
    #: Not by the same request, but its caller or a later run of the handler may do better.
    LATER = enum.auto()

    # Final
    FINAL = enum.auto()
    #: An HTTP 429 that waiting does not mend.
    QUOTA = enum.auto()
    #: An authorization code or a refresh token that is used, revoked, expired or unknown.
    GRANT_ENDED = enum.auto()
    #: The user may not use the app, whatever they have granted.
    USER_BARRED = enum.auto()


class Meaning(NamedTuple):
    verdict: Verdict
    advice: str = ""


class _Row(NamedTuple):
    verdict: Verdict
    #: With spaces between them. ``1-3`` is 1, 2 and 3.
    codes: str
    advice: str = ""


_TABLE = (
    _Row(
        Verdict.ENDPOINT_LIMIT,
        "11232 11247 90217 190004 190005 190010 232019 1000004 1000005 1160354 1161604 1254112 "
        "1254290 1310217 1470450 2221163 2223108 99991400",
    ),
    _Row(Verdict.OWN_LIMIT, "11233 230020 230047 1470451"),
    _Row(
        Verdict.BUSY,
        "600 60014 90228 90242 96002 96201 232068 232096 234019 1061045 1064230 1254291",
    ),
    _Row(
        Verdict.PASSING,
        "1500 1503 1551 1557 1642 1663 1665 1668 2200 4006 5000 10101 10105 10500 18121 20050 "
        "20072 40006 45500 55001 65001 90203 90235 90399 91201 93006 95001 95003 95005 95010 "
        "95011 95201-95209 96001 96202 96402 96403 105001 230049 231015 1000003 1001901 1050002 "
        "1050008 1069301 1069399 1254607 1310235 99991644",
    ),
    _Row(Verdict.BAD_TOKEN, "99991661 99991663 99991665 99991671"),
    _Row(Verdict.BAD_USER_TOKEN, "20005 20006 99991668 99991677"),
    _Row(Verdict.GRANT_ENDED, "20003 20004 20024 20026 20037 20049 20064 20065 20073 99991669"),
    _Row(Verdict.USER_BARRED, "20010", "add the user to the app's availability range"),
    _Row(
        Verdict.USER_BARRED,
        "20008 20021-20023 20066",
        "the user's account is deleted, frozen or not yet active",
    ),
    _Row(Verdict.APP_BARRED, "99991401", "add this machine's address to the app's IP allow list"),
    _Row(
        Verdict.APP_BARRED,
        "20069 99991662 99991673",
        "ask the tenant's administrator to enable the app",
    ),
    _Row(
        Verdict.QUOTA,
        "99991403",
        "the tenant's monthly API quota is spent, so waiting will not help",
    ),
    _Row(Verdict.QUOTA, "1236007-1236010 1236012 1236013"),
    _Row(Verdict.LATER, "234042", "ask the tenant's administrator whether its storage is full"),
    _Row(
        Verdict.LATER,
        "4001 10005 10012-10016 10200 11000 11001 18017 18033 18053 20007 20013 20014 40003 40134 "
        "41027 90301 95050 95051 95299 96401 154001 200770 200810 200850 231006 234002 300120 "
        "300309 300317 1001999 99991611 99991621 99991631 99991664 99991681 99991691 99991692",
    ),
    _Row(
        Verdict.FINAL,
        "99991672 99991676",
        "grant the permission in the developer console and publish a new version",
    ),
    _Row(Verdict.FINAL, "99991679", "the user has not granted it, so name it in as_user(...)"),
    _Row(
        Verdict.FINAL,
        "20074",
        "switch on the refreshing of user tokens in the console's security settings, and publish "
        "a version",
    ),
    _Row(Verdict.FINAL, "20071", "use a redirect URL from the console's security settings"),
    _Row(
        Verdict.FINAL,
        "11205 11240 230006 232025 234007",
        "add the Bot feature to the app in the console, and publish a version",
    ),
    _Row(
        Verdict.FINAL,
        "11207 11210 20009 212100 232034",
        "ask the tenant's administrator to install and enable the app",
    ),
    _Row(
        Verdict.FINAL,
        "230027 231021 232033 234009",
        "check the app's scopes, and for an external chat that the bot may be shared outside the "
        "tenant",
    ),
    _Row(Verdict.FINAL, "10030 230002 232011 234004", "add the bot to the chat"),
    _Row(Verdict.FINAL, "11225 230013 231022", "add the user to the app's availability range"),
    _Row(Verdict.FINAL, "41050", "add the user to the app's range of contacts in the console"),
    _Row(Verdict.FINAL, "230053", "the user has blocked the bot, and only they can undo that"),
    _Row(Verdict.FINAL, "11236 230029", "the user has left the organisation"),
    _Row(Verdict.FINAL, "230018", "the group's settings forbid it, so ask its owner"),
    _Row(
        Verdict.FINAL,
        "230035",
        "the bot may not speak here, so ask the group's owner or the tenant's administrator",
    ),
    _Row(Verdict.FINAL, "11237 232009", "the chat was dissolved"),
    _Row(
        Verdict.FINAL,
        "230011",
        "the message was recalled; reply(..., or_send=True) sends to its chat instead",
    ),
    _Row(
        Verdict.FINAL,
        "230019",
        "the topic is gone; reply(..., or_send=True) sends to its chat instead",
    ),
    _Row(
        Verdict.FINAL,
        "230111",
        "the message is about to delete itself; reply(..., or_send=True) sends to its chat instead",
    ),
    _Row(
        Verdict.FINAL,
        "230050 231018 234040",
        "the bot cannot see the message, which may be from before it joined the chat",
    ),
    _Row(
        Verdict.FINAL,
        "230071",
        "a reply here cannot be in a topic, so pass or_send=True; an edit must be of the bot's "
        "own message",
    ),
    _Row(
        Verdict.FINAL,
        "230072",
        "a message can be edited 20 times, so use a card; a reply here cannot be in a topic",
    ),
    _Row(Verdict.FINAL, "230009 230031", "the message is too old to change, so send a new one"),
    _Row(Verdict.FINAL, "230026", "a bot can recall only its own messages"),
    _Row(
        Verdict.FINAL,
        "11248 11312 230022 1069306",
        "the platform's content audit found something sensitive in it, so reword it",
    ),
    _Row(
        Verdict.FINAL,
        "230028",
        "the tenant's content audit found private data in it, such as a phone number or an email "
        "address, so leave that out",
    ),
    _Row(Verdict.FINAL, "19036 200860 230025", "a card or post may be 30 KB at most"),
    _Row(Verdict.FINAL, "230034 99992351 99992360", "check the id and its id_type"),
    _Row(
        Verdict.FINAL, "99992361", "an open id belongs to one app, so use this app's, or a union id"
    ),
    _Row(Verdict.FINAL, "230017", "upload the file with this app first"),
    _Row(Verdict.FINAL, "231001", "use one of the platform's names for an emoji, such as THUMBSUP"),
    _Row(Verdict.FINAL, "234011", "send it as a File, or convert it to PNG or JPEG"),
    _Row(Verdict.FINAL, "234039", "scale the image down, or send it as a File"),
    _Row(Verdict.FINAL, "234038", "the chat is in restricted mode, which forbids downloads"),
    _Row(
        Verdict.FINAL,
        "300030 300040",
        "a click's card can be updated twice within 30 minutes, so use api.edit",
    ),
    _Row(
        Verdict.FINAL,
        "19021",
        "give the secret from the bot's security settings, and check this machine's clock",
    ),
    _Row(Verdict.FINAL, "19022", "add this machine's address to the bot's IP allow list"),
    _Row(
        Verdict.FINAL,
        "19024",
        "each message must hold a keyword from the bot's security settings, and so must each part "
        "of a long one",
    ),
    _Row(Verdict.FINAL, "230012", "a bot can buzz only its own messages"),
    _Row(Verdict.FINAL, "230023", "the user has 200 unread buzzes, and must read some first"),
    _Row(Verdict.FINAL, "230024", "the tenant's buzzes are used up, so ask its administrator"),
    _Row(
        Verdict.FINAL,
        "230046 230052 232017",
        "the group may allow that only to its administrators, so make the bot one",
    ),
    _Row(Verdict.FINAL, "232013 232044", "the group is full"),
    _Row(
        Verdict.FINAL,
        "232022 232024 232027 232030 232043",
        "check the users' ids, and that they are in the app's availability range",
    ),
    _Row(
        Verdict.FINAL,
        "230045 230061-230066 230070 230098 232020 232021 232023 232028 232032 232042 232090",
    ),
    _Row(Verdict.FINAL, "91403 1069303", "give the app access to the document"),
    _Row(
        Verdict.FINAL,
        "9499 230001 99992402",
        "check the request against the endpoint's page in the platform's reference",
    ),
    _Row(
        Verdict.FINAL,
        "1002 4000 4002-4005 10001-10004 10009 10010 10017 10019 10020 10023 10029 10032 10034 "
        "10037 10100 10204 10400 11100-11106 11200-11204 11206 11208 11209 11211-11224 "
        "11226-11231 11234 11235 11238 11239 11241 11242 11244-11246 11249 11251 11252 11311 "
        "12001 12002 12008 12011 12015 12016 12018 18034 18035 18054 18066 18113 18117 18120 "
        "19002 20001 20002 20036 20048 20063 20067 20068 20070 23001 30005 40001 40002 40004 "
        "40007-40013 40031 40032 40040-40042 40051-40054 40101-40133 40135-40144 40151-40164 "
        "40170-40175 40180-40187 40501 40502 41001-41025 41028-41038 41040-41048 41051-41053 "
        "41055-41060 42005 42006 43004 43005 43007 43008 43010 43011 43013 47009 50003 50006 "
        "60001-60013 90201 90202 90204-90216 90218 90219 90221-90227 90229 90302-90306 "
        "91001-91005 91202-91208 91401 91402 91404 93001-93004 95006-95009 95013 95017 95018 "
        "95020 95023-95026 95053 100000-100005 100007 100009 100030 105002 121004 154000 200000 "
        "200220 200310 200320 200740 200750 210503-210506 210508 211002 211003 230015 230036 "
        "230038 230054 230055 230073-230075 230099 230110 231002-231005 231007 231008 "
        "231010-231014 231017 231019 231020 232001 232004 232006 232010 234001 234003 234006 "
        "234010 234037 234041 234043 300020 300090 300122 300301-300303 300305 300307 300310 "
        "300311 300313 1000001 1000002 1000007 1001001 1001002 1001004 1001501 1001502 1001902 "
        "1001903 1002000 1003001 1003003 1004000 1004004 1050001 1050004-1050007 1050009 1050011 "
        "1050012 1050019 1051002 1061041 1069302 1069304 1069305 1069307 1069308 1103003 1103008 "
        "4000027 90003087 90003088 99991201 99991300 99991301 99991501 99991503 99991543 99991612 "
        "99991622 99991632 99991641-99991643 99991645 99991670 99991674 99991675 99991693 "
        "99992352-99992359 99992363 99992364 99992370 99992375 99992376 99992378-99992381 "
        "99992500 99992501 99993201-99993203",
    ),
)
#: Codes with a second meaning, which only these words of the ``msg`` tell.
_BY_WORDS = {
    (99991668, "not support"): Meaning(
        Verdict.FINAL, "this endpoint takes no user's token, so call it with client.api"
    ),
    (230099, "cardid is invalid"): Meaning(Verdict.LATER),  # a new card, for a moment
    (9499, "too many request"): Meaning(Verdict.ENDPOINT_LIMIT),
}


def _each(codes: str) -> Iterator[int]:
    for word in codes.split():
        first, _, last = word.partition("-")
        yield from range(int(first), int(last or first) + 1)


MEANINGS = {code: Meaning(row.verdict, row.advice) for row in _TABLE for code in _each(row.codes)}


def meaning_of(code: int | None, msg: str = "") -> Meaning:
    """A code that we do not know gets the benefit of the doubt."""
    for (ambiguous, words), meaning in _BY_WORDS.items():
        if code == ambiguous and words in msg.lower():
            return meaning
    return MEANINGS.get(code or 0, Meaning(Verdict.LATER))
