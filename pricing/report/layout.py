"""The report: the decision, a part for each section that ran, and the assumptions."""

from collections.abc import Iterator, Mapping
from typing import Any

from pricing.inputs.schema import has_section, mapping_at
from pricing.market.model import Market
from pricing.report.decision import Decision
from pricing.results import Block, Chart, Heading, Note, Result, Table
from pricing.results.figures import Look
from pricing.results.page import charts_html, page, story_html, tag
from pricing.studies.readback import assumed

REPORT = "report.html"
PARTS = {
    "optimize": "The schedule",
    "compare": "Other policies",
    "uncertainty": "Uncertainty",
    "ltv": "Lifetime value",
    "forecast": "Forecast",
    "counterfactual": "The effect of a change",
    "fit": "What the history shows",
    "churn": "Churn risk",
    "export": "For billing",
    "assumptions": "Assumptions",
}


def report(results: Mapping[str, Result], market: Market | None, about: Mapping[str, Any], config: Any) -> bytes:
    """`about` is the run's own entry in the summary, and `config` is as the user wrote it."""
    stories = {name: list(results[name].story()) for name in PARTS if name in results}
    charts = _placed({name: list(results[name].charts()) for name in stories})
    look = Look(market.model.symbol, market.prices) if market else Look()
    if market and "optimize" in results:
        decision = Decision(market, results["optimize"], results.get("uncertainty"))
        notes: list[str] = [x for name in ("optimize", "fit") for x in stories.get(name, []) if isinstance(x, Note)]
        title, opening = decision.headline(), _decision_html(decision, notes)
        # Its own heading and first table are in the opening already.
        stories["optimize"] = [block for block in stories["optimize"][1:] if block not in list(decision.prices())]
    else:
        title = " \N{MIDDLE DOT} ".join(PARTS[name] for name in stories)
        opening = tag("p", "This run recommends no prices; an `optimize` section would.", "lead") * bool(market)
    if market:
        stories["assumptions"] = list(_assumptions(market, about, config))
    links = "".join(f"<a href=#{name}>{PARTS[name]}</a>" for name in stories) * (len(stories) > 2)
    body = [f"<header>{tag('p', 'Pricing report', 'kicker')}{tag('h1', title)}{opening}<nav>{links}</nav></header>"]
    for name, story in stories.items():
        drawn, told = charts_html(charts.get(name, []), look), "".join(story_html(story))
        # With no decision above them, the parts give their answers in words first.
        content = drawn + told if "optimize" in results else told + drawn
        body.append(f"<section id={name}>{tag('h2', PARTS[name]) * (PARTS[name] != title)}{content}</section>")
    made = f"Made by subscription-pricing {about['versions']['subscription-pricing']} with seed {about['seed']}."
    return page(title, "\n".join([*body, tag("footer", f"{made} The files beside this page hold every figure.")]))


def _placed(charts: dict[str, list[Chart]]) -> dict[str, list[Chart]]:
    """`uncertainty` draws some of the schedule's charts again with bands, and those take their place."""
    banded = {chart.title: chart for chart in charts.get("uncertainty", [])}
    first = [banded.pop(chart.title, chart) for chart in charts.get("optimize", [])]
    return charts | {"optimize": first, "uncertainty": list(banded.values())}


def _decision_html(decision: Decision, notes: list[str]) -> str:
    figures = "".join(f"<div>{tag('b', figure)}{tag('span', label)}</div>" for figure, label in decision.figures())
    columns = [*decision.prices(), *decision.how_sure()], list(decision.what_would_make_it_wrong(notes))
    pair = "".join(f"<div>{''.join(story_html(column))}</div>" for column in columns)
    return f"{tag('p', decision.lead(), 'lead')}<div class=figures>{figures}</div><div class=pair>{pair}</div>"


def _assumptions(market: Market, about: Mapping[str, Any], config: Any) -> Iterator[Block]:
    model = market.model
    yield f"- The market has {market.size:,.0f} households, and a period is a {model.period}."
    if about["discount"]:
        span = ", and a schedule's value runs for ever" * has_section(config, "optimize")
        yield f"- Later money is discounted at {model.yearly_rate(about['discount']):.1%} a year{span}."
    if about["figures"]:
        yield f"- Amounts are {about['figures']}."
    yield "- The model's numbers are in `model.yaml`, among the run's files."
    yield from map(Note, about["warnings"])
    for key, heading, label in (("prices", "Prices allowed", "price"), ("rules", "Rules", "rule")):
        if given := mapping_at(config, "optimize", key):
            yield Heading(heading)
            yield Table([label, "as given"], [[name, _in_line(value)] for name, value in given.items()])
    yield from assumed(about["assumptions"])


def _in_line(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_in_line(item)}" for key, item in value.items())
    return ", ".join(map(_in_line, value)) if isinstance(value, list) else str(value)
