"""What a reviewer is shown of replies, claims, files and scores."""

import base64
import html
import re
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from howsure import create_estimator, create_gate, with_confidence
from howsure._core.display import percents_apart
from howsure.testing import FakeEstimator, ScriptedChatModel, verdicts
from tests.review.desk import queue
from tests.review.paperwork import PIXEL, POLICY, REPLY, queue_reply
from tests.scripts import CITIES, THREAD
from tests.shop import gate

pytest.importorskip("howsure.review.web", exc_type=ImportError)

from markupsafe import Markup

from tests.private import Highlight, markdown
from tests.review.test_review_page import client_for

DATA = base64.b64encode(PIXEL).decode()
EMBEDDED = f"data:image/png;base64,{DATA}"
REMOTE = "http://127.0.0.1:1/scan.png"


def text_of(page):
    return html.unescape(re.sub("<[^>]*>", "", str(page)))


def marked(source, claim):
    start = source.rindex(claim)
    page = markdown(source, [Highlight(start, start + len(claim), Markup("<aside></aside>"))])
    assert (page.count("<aside>"), "verbatim" in page) == (1, False)
    assert page.index("<aside>") > page.rindex("</mark>")
    return "".join(map(text_of, re.findall("<mark.*?</mark>", page, re.DOTALL)))


@pytest.mark.parametrize(
    ("source", "claim", "shown"),
    [
        ("It is. **It is free. Or** not.", "Or** not.", "Or not."),
        (
            "See [a. b](https://x.test/b.c). b c.",
            "b](https://x.test/b.c).",
            "b(https://x.test/b.c).",
        ),
        ("See [it](https://x.test/it). it.", "it.", "it."),
        ("| a | b |\n|---|---|\n| -1 | x\\|y |\n| -1 | 2 |", "-1 | x\\|y", "-1x|y"),
        ("Run `rm -rf x` now.", "-rf x` now", "-rf x now"),
        ("```sh\nsh a\nsh b\n```", "sh b", "sh b"),
        ("😀👩‍👩‍👧 送料は**無料**です。返品は可能です。", "返品は可能です。", "返品は可能です。"),
        ("One.\r\n\r\n- Two\r\n  more.\r\n- Two.\r\n\r\nEnd", "Two.", "Two."),
        ("1. 1 apple\n2. 2 &amp; \\* 3", "2 &amp; \\* 3", "2 & * 3"),
        ("> One. Two\n> three.\n\n# Four. Five", "Two\n> three.\n\n# Four.", "Twothree.Four."),
    ],
)
def test_a_claim_is_marked_where_it_stands(source, claim, shown):
    assert marked(source, claim) == shown


@pytest.mark.parametrize(
    "source",
    [
        "Fine. <!-- secret -->",
        "<span hidden>secret</span>",
        "[fine](https://x.test/secret)",
        '[fine](https://x.test "secret")',
        "[](https://x.test/secret)",
        "![fine](https://x.test/secret)",
        "[fine][1]\n\n[1]: https://x.test/secret",
        "[//]: # (secret)",
        "```text secret\nfine\n```",
        "| a |\n|---|\n| fine | secret |",
        ">" * 200 + " secret",
    ],
)
def test_rendering_hides_nothing(source):
    assert "secret" in text_of(markdown(source))


def test_characters_that_cannot_be_seen_get_a_badge_and_lists_keep_their_numbers():
    assert text_of(markdown("a\u202eb &#x200b; \U000e0041")) == "aU+202Eb U+200B U+E0041"
    assert re.findall(r'value="(\d+)"', markdown("1. a\n7. b")) == ["1", "7"]


@pytest.mark.parametrize(
    ("text", "badges"),
    [
        ("pay\xadpal \u3164 10\u200f-20 a\u200db", 4),
        ("😀\U000e0101\U000e0102\ufe01 ok", 2),
        ("❤️‍🔥 1️⃣ می‌خواهم שלום\u200f. 葛\U000e0100\tend\r\n", 0),
    ],
)
def test_a_joiner_or_the_like_passes_only_where_it_shapes_something(text, badges):
    assert markdown(text).count('class="unseen"') == badges


PIECES = [*"*_`[]()!<>|#\\\n\"'", "\r\n", "- ", "1. ", "```", "|-|\n", "](https://x)", "    ", "Q"]
PIECES += ["<script>", "<img src=x>", "](javascript:x)", "<data:text/html,x>", "](/skip)", "](//x)"]
TAGS = "a|blockquote|br|code|div|em|h[3-6]|hr|li|mark|ol|p|pre|s|span|strong|t[adhr]\\w*|tbody|ul"


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), st.integers(0, 20))
def test_any_text_becomes_harmless_html_that_shows_every_letter(source, start):
    page = str(markdown(source, [Highlight(start, start + 5, Markup())]))
    assert all(re.fullmatch(TAGS, tag) for tag in re.findall(r"</?([^\s>]+)", page))
    assert all(target.startswith("https://") for target in re.findall('href="([^"]*)', page))
    assert re.sub(r"[^a-zQ]", "", text_of(page)) == re.sub(r"[^a-zQ]", "", source)


def test_only_unsupported_claims_are_marked_and_each_has_its_evidence(inbox):
    queue_reply(inbox)
    page = client_for(inbox).get("/").text
    assert "<strong>within 30 days</strong>" in page
    notes = map(text_of, re.findall("<aside.*?</aside>", page))
    assert list(notes) == [
        "Not supported (20%). Nearest in wording: Return postage is 4.50 EUR.",
        f"Weakly supported (70%). Its source: {POLICY[1]}",
        "Not supported (0%).",
    ]


def test_the_verdicts_of_the_claims_method_reach_the_page(inbox):
    judge = ScriptedChatModel(verdicts({"Postage": "contradicted", "write again": "filler"}))
    estimator = create_estimator(judge, "claims")
    graph = create_gate(estimator, checkpointer=InMemorySaver(), inbox=inbox)
    graph.invoke({"question": "Can I?", "answer": REPLY, "context": POLICY}, THREAD)
    page = client_for(inbox).get("/").text
    assert text_of("".join(re.findall("<mark.*?</mark>", page))) == "Postage is free for members."
    assert "<b>Contradicted</b> (0%)" in page
    assert "write again" not in page.partition('class="supported"')[2].partition("</div>")[0]


def test_a_reply_keeps_its_line_ends_through_an_edit(inbox):
    review = queue_reply(inbox, "One.\r\nTwo.\r\n")
    form = {"type": "edit", "answer": "One.\r\nThree.\r\n"}
    client_for(inbox).post(f"/reviews/{review.id}", data=form)
    assert next(inbox.export())["reviewer_answer"] == "One.\r\nThree.\r\n"


def files_on(client):
    sources = re.findall('<img src="(/reviews[^"]*)', client.get("/").text)
    return [client.get(source) for source in sources]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": DATA, "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": DATA, "mime_type": "image/png"},
        {"type": "image", "url": EMBEDDED},
        {"type": "image_url", "image_url": {"url": EMBEDDED, "detail": "high"}},
        {"type": "image_url", "image_url": EMBEDDED},
        {"type": "input_image", "image_url": EMBEDDED},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
        {"type": "media", "mime_type": "image/png", "data": DATA},
        {"type": "text", "text": f"![scan]({EMBEDDED})"},
    ],
)
def test_an_embedded_image_is_shown(inbox, block):
    queue(inbox, {**CITIES, "question": [HumanMessage(["Where is this?", block])]})
    (file,) = files_on(client := client_for(inbox))
    assert (file.content, file.headers["content-type"]) == (PIXEL, "image/png")
    assert DATA not in client.get("/").text.partition("</main>")[0]


IMAGE = {"type": "image", "base64": DATA, "mime_type": "image/png"}


def test_an_agents_conversation_keeps_its_images(inbox, shop):
    look = AIMessage("", tool_calls=[{"name": "look_up", "args": {"order": 7}, "id": "1"}])
    said = [
        HumanMessage([IMAGE]),
        look,
        ToolMessage([IMAGE], tool_call_id="1"),
        HumanMessage([IMAGE]),
    ]
    shop.unsure([gate(inbox=inbox)]).invoke({"messages": said}, THREAD)
    assert [file.content for file in files_on(client_for(inbox))] == [PIXEL] * 3


@pytest.mark.parametrize("given", [[HumanMessage([IMAGE])], {"scan": EMBEDDED, "type": "image"}])
@pytest.mark.filterwarnings("ignore:.*no chat model")
def test_a_chains_input_keeps_its_images(inbox, given):
    answers = iter(range(9))
    estimator = with_confidence(RunnableLambda(lambda _: next(answers)))
    create_gate(estimator, checkpointer=InMemorySaver(), inbox=inbox).invoke(given, THREAD)
    assert [file.content for file in files_on(client_for(inbox))] == [PIXEL]


def test_a_remote_image_is_a_link_and_any_other_file_a_download(inbox):
    blocks = [
        {"type": "image", "source": {"type": "url", "url": REMOTE}},
        {"type": "image", "url": "javascript:alert(1)"},
        {"type": "image", "base64": DATA, "mime_type": "text/html"},
        {"type": "image", "url": "data:image/svg+xml,%3Csvg/%3E"},
        {"type": "image", "base64": "é", "mime_type": "image/png"},
    ]
    id, client = queue(inbox, {**CITIES, "question": [HumanMessage(blocks)]}), client_for(inbox)
    page = client.get("/").text
    assert (f'href="{REMOTE}"' in page, 'href="javascript' in page) == (True, False)
    files = [client.get(f"/reviews/{id}/files/{number}") for number in range(6)]
    assert [file.status_code for file in files] == [404, 404, 200, 200, 404, 404]
    for file in files[2:4]:
        assert file.headers["content-disposition"].startswith("attachment")
        assert "sandbox" in file.headers["content-security-policy"]
    assert [file.content for file in files_on(client)] == [b"<svg/>"]


@pytest.mark.parametrize(
    ("confidence", "threshold", "score", "bar"),
    [
        (0.796, 0.8, "79.6%", "80%"),
        (0.5, 0.833333, "50%", "83.3%"),
        (0.9999994, 0.9999995, "99.99994%", "99.99995%"),
        (0.9999995, 1, "99.99995%", "100%"),
    ],
)
def test_a_held_score_is_shown_below_its_threshold(inbox, confidence, threshold, score, bar):
    estimator = FakeEstimator(answer="Paris", confidence=confidence)
    graph = create_gate(estimator, threshold=threshold, checkpointer=InMemorySaver(), inbox=inbox)
    (pause,) = graph.invoke(CITIES, THREAD)["__interrupt__"]
    assert f"Confidence: {score}" in pause.value["action_requests"][0]["description"]
    page = client_for(inbox).get("/").text
    assert f"{score} confidence · threshold {bar}" in text_of(page)
    assert f'review">{score}</span>' in page


@settings(deadline=None, derandomize=True)
@given(st.floats(0, 1), st.floats(0.001, 1))
@example(0.7999999999999999, 0.8)
@example(0.8, 0.8)
def test_printing_keeps_the_order_of_score_and_threshold(score, threshold):
    low, high = (Decimal(text.strip("<%")) for text in percents_apart(score, threshold))
    assert (low < high, low > high) == (score < threshold, score > threshold)
