"""Run by `make docs` on the built site."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

from facealbedo.training.experiment import CHECKOUT

SITE = CHECKOUT / "_docs"


@cache
def parsed(page):
    return BeautifulSoup(page.read_text("utf-8"), "html.parser")


def test_every_notebook_has_a_page():
    assert len(list(SITE.rglob("*.html"))) > len(list((CHECKOUT / "nbs").rglob("[0-9]*.ipynb")))


@pytest.mark.parametrize("page", sorted(SITE.rglob("*.html")), ids=lambda page: str(page.relative_to(SITE)))
def test_links_and_formulas(page):
    for tag in parsed(page).select("a[href], img[src]"):
        link = urlsplit(tag.get("href") or tag["src"])
        if link.scheme or not (link.path or link.fragment):
            continue
        target = (page.parent / unquote(link.path)).resolve() if link.path else page
        assert target.exists() and target.suffix not in (".md", ".ipynb"), tag
        assert not link.fragment or parsed(target).find(id=unquote(link.fragment)), tag
    prose = [
        text for text in parsed(page).main.strings if not text.find_parent(["code", "pre", "math", "style", "script"])
    ]
    assert not [text for text in prose if re.search(r"\$|\\[a-z]{3}", text)]
