"""Other thresholds, triggers and models, replayed through the service's own policy and episodes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

import msgspec
from msgspec import structs

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.policy import Policy
from sepsi.alerts.policy.table import SETTINGS
from sepsi.risk.scorer import LEAD_MODELS, Scorer, Scores

THRESHOLDS = (0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2, 0.3)


class WhatIf(msgspec.Struct, frozen=True):
    kind: Literal["in_force", "site", "shadow", "threshold", "trigger"]
    label: str
    lines: str = ""  # of a site file, or the command, that would bring it about


IN_FORCE = WhatIf("in_force", "The policy in force")


class WhatIfs:
    def __init__(self, scorer: Scorer, others: Mapping[str, Scorer] | None = None) -> None:
        """`others` are the same models under other site files, by name."""
        site, lead = scorer.site, scorer.lead
        self.scorer, self.policy = scorer, Policy(site)
        self._sites = {
            WhatIf("site", f"The policy of {name}", f"SEPSI_SITE={name}"): (each, Policy(each.site))
            for name, each in (others or {}).items()
        }
        self._shadows = {
            WhatIf("shadow", f"{name} as the lead", f"sepsi models promote {name}"): name
            for name in self.models[1:]
        }
        self._thresholds = {
            WhatIf(
                "threshold", f"Page at a risk of {limit:.0%}", f"[thresholds]\n{lead} = {limit}"
            ): (Policy(structs.replace(site, thresholds=site.thresholds | {lead: limit})))
            for limit in THRESHOLDS
            if lead
        }
        self._triggers = {
            WhatIf("trigger", trigger.label, f'[policy.triggers.{name}]\npriority = "off"'): name
            for name, trigger in self.policy.table.triggers.items()
            if {"high", "shock"}.intersection(map(trigger.level, SETTINGS))
        }
        self.all = (IN_FORCE, *self._sites, *self._shadows, *self._thresholds, *self._triggers)

    @property
    def models(self) -> list[str]:
        """The lead, and the shadows that could take its place."""
        scorer = self.scorer
        shadows = [
            name
            for name, model in scorer.models.items()
            if scorer.definitions[name].shadow and model.card.name in LEAD_MODELS
        ]
        return [scorer.lead, *shadows] if scorer.lead else []

    def assess(self, scores: Scores, in_force: Assessment) -> Iterator[Assessment]:
        """In the order of `all`."""
        yield in_force
        for scorer, policy in self._sites.values():
            yield policy.assess(scorer.score(scores.hours))
        for name in self._shadows.values():
            yield self.policy.assess(self._led_by(name, scores))
        for policy in self._thresholds.values():
            yield policy.assess(scores)
        for name in self._triggers.values():
            others = {each: held for each, held in in_force.triggers.items() if each != name}
            yield replace(in_force, triggers=others) if in_force.triggers[name].any() else in_force

    def _led_by(self, name: str, scores: Scores) -> Scores:
        """It takes the lead's name, as on promotion, and with it the site's threshold."""
        lead, shadow = self.models[0], scores.results[name]
        card = self.scorer.models[name].card
        leading = replace(
            scores.results[lead], value=shadow.value, card=structs.replace(card, alerting="on")
        )
        return replace(scores, results=scores.results | {lead: leading})
