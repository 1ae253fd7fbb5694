"""A YAML mapping with comments, built from the top down."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

_COMMENT_COLUMN = 36


class Document(CommentedMap):
    def add(self, key: str, value: Any, comment: str = "") -> None:
        """Adds a key, with a comment at the end of its line. A list goes in brackets."""
        self[key] = CommentedSeq(value) if isinstance(value, list | tuple) else value
        if isinstance(value, list | tuple):
            self[key].fa.set_flow_style()
        if comment:
            printable = "".join(each if each.isprintable() else " " for each in comment)
            self.yaml_add_eol_comment(printable, key, _COMMENT_COLUMN)

    def text(self, width: int = 88) -> str:
        writer, out = YAML(), io.StringIO()
        # Version 1.1 puts quotes around `no` and `on`, which older readers take for booleans.
        writer.version, writer.width = (1, 1), width
        writer.representer.add_representer(Document, type(writer.representer).represent_dict)
        writer.dump(self, out, transform=lambda text: text.partition("---\n")[2])
        return out.getvalue()


def commented_out(values: Mapping[str, Any], comment: str = "") -> str:
    """The mapping as comment lines. `comment` ends the first."""
    document = Document()
    for key, value in values.items():
        document.add(key, value, "" if document else comment)
    return "".join(
        f"# {line}".replace("   #", " #", 1) for line in document.text().splitlines(True)
    )
