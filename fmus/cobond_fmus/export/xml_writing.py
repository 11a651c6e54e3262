"""Writing XML, in which the elements for a long array are made from one, as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from lxml import etree

Element: TypeAlias = Any
Piece: TypeAlias = str | range | list[str]

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_REPEATED = re.compile(r"^( *)<\?repeated (\d+)\?>\n", re.MULTILINE)


def add(parent: Element | None, tag: str, /, **attributes: object) -> Element:
    """A new element, without the attributes that are None."""
    texts = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in attributes.items()
        if value is not None
    }
    if _NOT_XML.search("".join(texts.values())):
        texts = {key: _NOT_XML.sub("\ufffd", text) for key, text in texts.items()}
    return etree.Element(tag, texts) if parent is None else etree.SubElement(parent, tag, texts)


class Column:
    """An attribute's text in each of many elements, joined from pieces.

    A piece is a text that all have, or else holds a number for each, or a word that needs no
    escaping.
    """

    def __init__(self, *pieces: Piece) -> None:
        self.pieces = pieces

    def __str__(self) -> str:
        """In the first element."""
        return "".join([each if isinstance(each, str) else str(each[0]) for each in self.pieces])


class Document:
    def __init__(self) -> None:
        self._repeated: list[tuple[int, Element, list[Piece]]] = []
        self._numerals: list[str] = []

    def add(self, parent: Element, count: int, *levels: tuple[str, Mapping[str, object]]) -> None:
        """So many elements with the first tag and attributes. The others are their children."""
        gaps: list[Piece] = []

        def with_gaps(value: object) -> object:
            """With `{;` for each piece that varies, and a brace of the text itself as `{.`."""
            if value is None or isinstance(value, bool):
                return value
            pieces = value.pieces if isinstance(value, Column) else (str(value),)
            gaps.extend(each for each in pieces if not isinstance(each, str))
            return "".join(x.replace("{", "{.") if isinstance(x, str) else "{;" for x in pieces)

        if count > 1:
            levels = tuple((tag, {k: with_gaps(x) for k, x in own.items()}) for tag, own in levels)
        outer = add(parent if count == 1 else None, levels[0][0], **levels[0][1])
        for tag, attributes in levels[1:]:
            add(outer, tag, **attributes)
        if count > 1:
            parent.append(etree.ProcessingInstruction("repeated", str(len(self._repeated))))
            self._repeated.append((count, outer, gaps))

    def column(self, count: int, parts: Sequence[tuple[range, Column]]) -> Column:
        """One column from those for some of its positions."""
        if len(parts) == 1 and parts[0][0] == range(count):
            return parts[0][1]
        texts = [""] * count
        for positions, column in parts:
            own = self._joined(len(positions), [*column.pieces, "\n"]).split("\n")[:-1]
            texts[_as_slice(positions)] = own
        return Column(texts)

    def _joined(self, count: int, pieces: Iterable[Piece]) -> str:
        """All the pieces for the first position, then all for the second, and so on."""
        pieces = list(pieces)
        texts: list[Any] = pieces * count
        for n, piece in enumerate(pieces):
            if isinstance(piece, range):
                self._numerals += map(str, range(len(self._numerals), max(piece[0], piece[-1]) + 1))
                texts[n :: len(pieces)] = self._numerals[_as_slice(piece)]
            elif isinstance(piece, list):
                texts[n :: len(pieces)] = piece
        return "".join(texts)

    def text(self, root: Element) -> bytes:
        def repeated(found: re.Match[str]) -> str:
            count, element, gaps = self._repeated[int(found[2])]
            lines = etree.tostring(element, encoding="unicode", pretty_print=True).split("\n")[:-1]
            texts = "".join(f"{found[1]}{line}\n" for line in lines).split("{;")
            pairs = zip((text.replace("{.", "{") for text in texts), [*gaps, ""], strict=True)
            return self._joined(count, (piece for pair in pairs for piece in pair))

        text = etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)
        return _REPEATED.sub(repeated, text.decode()).encode()


def _as_slice(numbers: range) -> slice:
    return slice(numbers.start, None if numbers.stop < 0 else numbers.stop, numbers.step)
