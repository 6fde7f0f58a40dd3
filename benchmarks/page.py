"""The figures of a docs page. Each block of them lies between `<!-- NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

_BLOCK = re.compile(r"^<!-- (?!end )(\S+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def block_names(page: Path) -> list[str]:
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def fill_block(page: Path, name: str, figures: str) -> None:
    def filled(block: re.Match[str]) -> str:
        return f"<!-- {name} -->\n{figures}\n<!-- end -->" if block[1] == name else block[0]

    page.write_text(_BLOCK.sub(filled, page.read_text(encoding="utf-8")), encoding="utf-8")
