"""Prints the public interface of some crates, a line to each item, from rustdoc's pages."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = r'<pre class="rust item-decl">(.*?)</pre>'
HEADER = r'<(h[34]) class="code-header">(.*?)</h[34]>'
AUTOMATIC = re.compile(r"impl.* !?(Send|Sync) for ")
# Other crates answer for these.
FOREIGN = ("struct.Complex", "struct.f16", "struct.bf16")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a href=\"#\" class=\"tooltip\".*?</a>", "", markup)
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</?div[^>]*>", " ", markup)))
    text = re.sub(r"([(<]) ", r"\1", " ".join(text.split()))
    return re.sub(r", ([)>])", r"\1", text).rstrip(",")


def items(page: str) -> Iterator[str]:
    """Declarations, inherent methods with their impls' bounds, and the traits that are implemented."""
    for declaration in re.findall(DECLARATION, page, re.DOTALL):
        # A trait has a line for each of its members.
        text = plain(declaration)
        yield from text.split("; ") if " trait " in text else [text]
    yield from map(plain, re.findall(r"<dt id=\"reexport.*?>(.*?)</dt>", page))
    for name, section in re.findall(r'<h2 id="([\w-]+)" class="section-header">(.*?)(?=<h2 |\Z)', page, re.DOTALL):
        owner = ""
        for level, markup in re.findall(HEADER, section, re.DOTALL):
            text = plain(markup)
            if name == "implementations":
                owner = text if level == "h3" else owner
                yield from [f"{owner}: {text}"] if level == "h4" else []
            elif name in ("trait-implementations", "foreign-impls", "implementors"):
                yield from [text] if level == "h3" and "StructuralPartialEq" not in text else []
            elif name == "synthetic-implementations" and AUTOMATIC.match(text):
                yield text


def merged(lines: set[str]) -> list[str]:
    """Puts the plain traits of one type on one line."""
    traits: dict[tuple[str, str], list[str]] = {}
    for line in sorted(lines):
        if parts := re.fullmatch(r"(impl(?:<.*>)?) (\w+) (for .*)", line):
            traits.setdefault((parts[1], parts[3]), []).append(parts[2])
            lines.remove(line)
    return sorted([*lines, *(f"{start} {' + '.join(names)} {end}" for (start, end), names in traits.items())])


def main() -> None:
    folder = Path(sys.argv[1])
    shown: list[list[str]] = []
    for crate in sys.argv[2:]:
        for path in sorted((folder / crate).rglob("*.html")):
            *modules, name = path.relative_to(folder).with_suffix("").parts
            if found := merged(set(items(path.read_text()))):
                print(f"# {'::'.join(modules)} {name.replace('.', ' ')}")
                is_copy = (len(found) > 1 and found in shown) or ("prelude" in modules and name != "index")
                if name not in FOREIGN and not is_copy:
                    shown.append(found)
                    print(*found, sep="\n")


if __name__ == "__main__":
    main()
