"""Stories and charts as a page that needs no network. Every piece of text is escaped here."""

import json
import re
from collections.abc import Iterable, Iterator
from html import escape
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from pricing.results import Block, Chart, Heading, Note, Result, Table
from pricing.results.figures import Figure, Look

POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


def tag(name: str, text: object, style: str = "") -> str:
    content = escape(str(text), quote=False)
    content = re.sub("`([^`]+)`", r"<code>\1</code>", content) if name in ("p", "li") else content
    return f"<{name}{f' class={style}' if style else ''}>{content}</{name}>"


def table_html(table: Table) -> str:
    styles = ["number" * is_numeric for is_numeric in table.numeric_columns()]
    head = "".join(map(tag, ["th"] * len(styles), table.columns, styles))
    body = "".join(f"<tr>{''.join(map(tag, ['td'] * len(styles), row, styles))}</tr>" for row in table.rows)
    body = re.sub(r"(<td class=number>[^<(]+) \(([^<)]+ to [^<)]+)\)", r"\1<small>\2</small>", body)
    return f"<div class=scroll><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"


def story_html(blocks: Iterable[Block]) -> Iterator[str]:
    for is_list, run in groupby(blocks, lambda block: type(block) is str and block.startswith("- ")):
        if is_list:
            yield f"<ul>{''.join(tag('li', str(item)[2:]) for item in run)}</ul>"
            continue
        for block in run:
            if isinstance(block, Table):
                yield table_html(block)
            elif isinstance(block, Heading):
                yield tag("h3", block)
            else:
                yield tag("p", block, "note" * isinstance(block, Note))


def charts_html(charts: Iterable[Chart], look: Look) -> str:
    """Two abreast, but for those that are crowded or would be left alone in their row."""
    figures, drawn = [figure for chart in charts if (figure := Figure(chart, look)).series], []
    for is_crowded, group in groupby(figures, lambda figure: figure.is_crowded):
        run = list(group)
        drawn += [_figure_html(x, is_crowded or (i == 0 and len(run) % 2 == 1)) for i, x in enumerate(run)]
    return f"<div class=charts>{''.join(drawn)}</div>" if drawn else ""


def _figure_html(figure: Figure, is_wide: bool) -> str:
    keys = (f'<li><i class={s.mark} style="color:{s.colour}"></i>{escape(s.name)}</li>' for s in figure.legend())
    drawing = figure.plotly()
    data = json.dumps(drawing, separators=(",", ":"), default=float).replace("<", "\\u003c")
    return (
        f"<figure{' class=wide' * is_wide}>"
        f"<header>{tag('h4', figure.chart.title)}<button>PNG</button><button>SVG</button></header>"
        f"<ul class=legend>{''.join(keys)}</ul><div class=plot style=height:{drawing['layout']['height']}px></div>"
        f"{tag('figcaption', ' '.join(figure.captions))}<script type=application/json>{data}</script></figure>"
    )


def page(title: str, body: str, style: str = "report") -> bytes:
    here, plotly = Path(__file__).parent, find_spec("plotly")
    assert plotly and plotly.origin
    scripts = [Path(plotly.origin).parent / "package_data" / "plotly.min.js"] * ("<figure" in body) + [here / "page.js"]
    start = (
        f'<!doctype html>\n<html lang=en><head><meta charset=utf-8><meta name=viewport content="width=device-width">'
        f'<meta http-equiv=Content-Security-Policy content="{POLICY}">{tag("title", title)}'
        f"<style>{(here / 'page.css').read_text('utf-8')}</style></head><body class={style}>\n{body}\n"
    )
    inlined = (part for script in scripts for part in (b"<script>", script.read_bytes(), b"</script>\n"))
    return b"".join([start.encode(errors="replace"), *inlined, b"</body></html>\n"])


def in_notebook(result: Result) -> str:
    """In a frame, so that its styles and the notebook's stay apart."""
    content = page(
        "Result", "".join([*story_html(result.story()), charts_html(result.charts(), Look())]), "notebook"
    ).decode()
    source = content.replace("&", "&amp;").replace('"', "&quot;")
    return f'<iframe title="Result" style="width:100%;height:600px;border:0" srcdoc="{source}"></iframe>'
