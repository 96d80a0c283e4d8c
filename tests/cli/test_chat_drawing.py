"""Whatever a message holds, the page of `lark-trio chat --web` gets a drawing that is inert."""

import random

from lark_trio._base.host import Host
from lark_trio._cli.web.messages import describe
from lark_trio.testing._stage import Stage

TAGS = """plain_text lark_md markdown div hr img person note action column_set collapsible_panel
table form button input checker select_static multi_select_static select_person overflow date_picker
multi_select_person picker_datetime text a at md code_block emotion chart""".split()  # noqa: SIM905
FIELDS = """content text elements columns rows header title body options value name behaviors url
default_url confirm fields extra actions i18n i18n_elements i18n_content initial_index type href
selected_values initial_option data_type page_size weight width user_id style img_key file_key
default_value max_length text_tag_list multi_url form_action_type zh_cn""".split()  # noqa: SIM905
WORDS = [
    *("", "c0", "weighted", "options", "persons", "javascript:alert(1)", "https://example.com"),
    "[a](javascript:alert(1)) ![b](https://example.com/b.png) <a href='data:text/html,c'>c</a>",
    "<link url=javascript:alert(1)>d</link> <script>e</script> <at ids=a,b> <font color=red>",
]
ELEMENTS = """a br button details div fieldset figcaption figure form h3 header hr img input label
optgroup option p pre select small span summary table tbody td textarea th thead tr"""


def anything(chance, depth):
    if not depth or chance.random() < 0.2:
        return chance.choice([*WORDS, None, True, 2, -1.5])
    if chance.random() < 0.4:
        return [anything(chance, depth - 1) for _ in range(chance.randrange(3))]
    return element(chance, depth)


def element(chance, depth):
    fields = {name: anything(chance, depth - 1) for name in chance.sample(FIELDS, 12)}
    return fields | {"tag": chance.choice(TAGS)}


def check(node):
    if not isinstance(node, str):
        tag, attributes, *children = node
        assert tag in ELEMENTS.split()
        assert all(isinstance(value, str) for value in attributes.values())
        assert not [name for name in attributes if name.startswith("on") or name == "style"]
        assert attributes.get("href", "https://").startswith(("https://", "files/"))
        assert attributes.get("src", "files/").startswith("files/")
        for child in children:
            check(child)


def test_no_content_is_too_odd_to_draw():
    chance, stage = random.Random(0), Stage(Host())
    stage.domain = "http://127.0.0.1:9"
    stage.join("Ann")
    for _ in range(300):
        elements = [element(chance, 3) for _ in range(3)]
        for kind, content in [
            ("interactive", {"elements": elements, "header": elements[0]}),
            ("post", {"content": [elements]}),
            (chance.choice(["text", "post", "interactive", "image", "file", "vote"]), elements[0]),
        ]:
            posted = stage.group.post(kind, content, chance.choice(["ou_bot", "ou_ann"]))
            check(describe(posted, [], stage, "zh")["drawing"])
