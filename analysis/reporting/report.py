"""One self-contained page for a result, with the finding first."""

import json
from base64 import b64encode
from functools import cache
from typing import Any

import jinja2

from queuesim.analysis.reporting.views import views

CAPTIONS = {
    "regions": "The arrival rates that each policy sustains.",
    "headroom": "The largest multiple of the scenario's own rates that each policy sustains.",
    "verdicts": "Each point is judged with the buffers lifted.",
    "backlog": "Mean backlog at the scenario's own buffers and horizon.",
    "loss": "The share of arrivals that is dropped.",
    "learned_weights": "The weight that learning gives each scheduler.",
    "delay": "Mean delay where the policy is stable, as the rates grow in proportion.",
    "comparison": "Every policy, with the best at the top.",
    "weights": "The mixture's weights as it learns; bands hold the middle 80% of the trials.",
    "value": "The learner's own estimate as it learns, which includes its exploration.",
    "regret": "Reward lost against the optimum; bands hold the middle 80% of the trials.",
    "map": "What the policy chooses in each state.",
    "gate": "What each feature adds to a scheduler's logit.",
    "actions": "The chance of each action in each state.",
}


def page(provenance: dict[str, Any], document: dict[str, Any], images: dict[str, bytes]) -> str:
    figures = [(b64encode(png).decode(), CAPTIONS[name]) for name, png in images.items()]
    return (
        _templates()
        .get_template("report.html")
        .render(
            about=provenance,
            document=document,
            views=views(document),
            figures=figures,
            scenario=json.dumps(provenance["scenario"], indent=2, ensure_ascii=False),
        )
    )


def fragment(finding: str, document: dict[str, Any]) -> str:
    """The finding and the tables alone, for a notebook."""
    template = _templates().get_template("tables.html")
    return template.render(finding=finding, views=views(document, brief=True))


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("queuesim.analysis.reporting", ".")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
