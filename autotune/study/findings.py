"""Bring the checks' findings up to date with the config that is emitted."""

from dataclasses import replace

from autotune.check import model_rules, schedule_rules, training_rules
from autotune.check.inspected import Inspection
from autotune.core.finding import Finding
from autotune.pipeline.document import Document


def still_true(findings: list[Finding], inspection: Inspection, emitted: Document) -> list[Finding]:
    """Without those that it has mended, and with those that are true of it alone."""

    def of(config: Document) -> dict[str, Finding]:
        found = (
            *model_rules.findings(config, extractors={}),
            *training_rules.findings(config, inspection.generation),
            *schedule_rules.of_config(config, schedule_rules.context_of(inspection)),
        )
        return {finding.message: finding for finding in found}

    before, after = of(inspection.config), of(emitted)
    new = (replace(after[words], file=None, line=None) for words in after if words not in before)
    return [*(f for f in findings if f.message not in before or f.message in after), *new]
