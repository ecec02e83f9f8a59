"""Reads a report back."""

import re
from base64 import b64decode
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """A report's tags, its text, and each figure's table or drawing under its title."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags = path.read_text(encoding="utf-8"), []
        self.feed(self.source)
        self.text = " ".join(unescape(re.sub("<[^>]+>", "", self.source)).split())
        self.drawings = {
            details["alt"]: ElementTree.fromstring(b64decode(details["src"].partition(",")[2]))
            for tag, details in self.tags
            if tag == "img"
        }

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def table(self, title):
        body = self.source.partition(f"<h3>{title}</h3>")[2].partition("</figure>")[0]
        rows = (re.findall("<td[^>]*>(.*?)</td>", row) for row in body.split("<tr>"))
        return [list(map(unescape, row)) for row in rows if row]
