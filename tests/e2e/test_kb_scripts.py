"""Keyword search in scripts that put no spaces between words."""

import pytest
from harness import default_profile
from test_kb import done, hits, write

pytestmark = pytest.mark.config(**default_profile(tools=["kb_*"], warm=0))
NOTES = {
    "chinese": "我们明年去北京大学看朋友。",
    "apart": "南京在北方吗？大学很多。",
    "japanese": "昨日は東京タワーでラーメンを食べました。",
    "korean": "우리는 서울에서 친구를 만났다.",
    "thai": "ฉันอยากดื่มน้ำที่กรุงเทพมหานคร",
    "thai2": "เขานำรถมา",
    "mixed": "我用Python3和Dockers部署了𠮷野家的Café系统",
    "会议记录": "minutes",
}
FOUND = {
    "北京": ["chinese"],
    "北京大学": ["chinese", "apart"],
    "友": ["chinese"],
    "上海": [],
    "東京": ["japanese"],
    "ラーメン": ["japanese"],
    "서울": ["korean"],
    "친구가": ["korean"],
    "น้ำ": ["thai"],
    "ที่": ["thai"],
    "กรุงเทพ": ["thai"],
    "python3": ["mixed"],
    "docker": ["mixed"],
    "cafe": ["mixed"],
    "怎么用docker": ["mixed"],
    "𠮷": ["mixed"],
    "记录": ["会议记录"],
}


def test_words_are_found_inside_sentences(client):
    for name, text in NOTES.items():
        write(client, f"kb://a/b/{name}", text)
    found = {query: [uri.split("/")[-1] for uri in hits(client, query)] for query in FOUND}
    assert found == FOUND
    assert NOTES["chinese"] in done(client, "search", query="北京").text


def test_replaced_and_deleted_text_leaves_the_index(daemon, client):
    write(client, "kb://a/b/c", "北京北京和北京")
    write(client, "kb://a/b/c", "我在上海")
    assert (hits(client, "北京"), hits(client, "上海")) == ([], ["kb://a/b/c"])
    done(client, "delete", uri="kb://a/b/c")
    daemon.ctl_json("kb", "purge", "kb://")
    assert hits(client, "上海") == []
