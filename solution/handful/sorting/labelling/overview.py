"""How labelling stands: what the page polls for, and draws all but its images from."""

import itertools
import math
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .exports import Exports
from .guessing.assistant import Assistant
from .guessing.guesses import Findings
from .guessing.lookout import Lookout
from .improvement import Improver
from .models import Models
from .project.catalogue import Catalogue
from .project.labels import Labels
from .project.marks import NONE, SKIPPED, Mark
from .project.notices import Notices
from .spot_check import USUAL_SIZE, SpotCheck
from .views import ENOUGH_TO_GROUP, Views
from .watcher import Watcher

Json = dict[str, Any]


@dataclass(frozen=True)
class Overview:
    """Reads the parts of a workspace, and changes none."""

    catalogue: Catalogue
    labels: Labels
    notices: Notices
    assistant: Assistant
    lookout: Lookout
    models: Models
    improver: Improver
    exports: Exports
    watcher: Watcher

    def version(self) -> int:
        """A number that is quick to compute, and changes whenever `state` does."""
        assistant, labels, catalogue = self.assistant, self.labels, self.catalogue
        replaced = (
            *(assistant.guesses, assistant.findings),
            *(self.notices.shown, catalogue.gone, catalogue.unreadable),
        )
        jobs = self.improver.progress(), self.exports.progress, self.models.uses_improved
        problems = labels.problem, assistant.problem
        facts = assistant.inputs, assistant.answered, assistant.settled, len(catalogue.paths)
        look = assistant.is_changing_look, (new := assistant.upcoming) and len(new.rows)
        return hash((*map(id, replaced), facts, look, jobs, problems)) % 2**48

    def state(self) -> Json:
        version, assistant, labels = self.version(), self.assistant, self.labels
        is_changing, new = assistant.is_changing_look, assistant.upcoming
        inputs, answered, settled = assistant.inputs, assistant.answered, assistant.settled
        check = SpotCheck.of(catalogue := self.catalogue, labels)
        views, models = self._views(check), self.models
        usable, guessed = catalogue.usable(), views.guess_counts()
        counts = Counter((marks := labels.marks).values())
        here = counts if views.marks_here is marks else Counter(views.marks_here.values())
        pile, findings = catalogue.shown(), assistant.findings
        lost, exporting = set(labels.rows.lost()), self.exports.progress
        marked = pile.intersection(views.marks)
        skipped = sum(views.marks[image] == SKIPPED for image in marked) if counts[SKIPPED] else 0
        status, trouble = self.watcher.status()

        def numbers(mark: Mark) -> Json:
            return {"count": counts[mark], "here": here[mark], "guessed": guessed.get(mark, 0)}

        return {
            "version": version,
            "revision": inputs.revision,
            "answered": answered.revision,
            "is_answered": answered == inputs,
            "is_settled": settled == inputs and not is_changing,
            "reread": [new.count_usable(), len(usable)] if new else None,
            "title": ", ".join(Path(os.path.abspath(s)).name for s in catalogue.sources),
            "table": str(labels.path),
            "pile": status,
            "pile_version": self.watcher.pile_version,
            "images": len(pile),
            "gone": len(catalogue.gone & catalogue.pile),
            "marked": len(marked) - skipped,
            "embedded": [
                embedded.count_usable() if (embedded := assistant.pile) else 0,
                len(usable),
            ],
            "is_ready": self.is_ready(),
            "has_guesses": views.fitted is not None,
            "has_heat": bool(views.fitted and views.fitted.close),
            "is_inspection": self.lookout.is_inspection(
                Counter({mark.taught: count for mark, count in counts.items() if mark.taught})
            ),
            "classes": [
                {"name": name, "key": key, **numbers(Mark(name))} for name, key, _ in labels.classes
            ],
            "none": numbers(NONE),
            "skipped": here[SKIPPED],
            "unreadable": len(views.unreadable()[0].images),
            "elsewhere": sum(len(section.images) for section in views.elsewhere()),
            "missing": sum(bool(labels.marks.get(image, SKIPPED).taught) for image in lost),
            "warnings": findings.estimate.warnings if findings else [],
            "estimate": findings and _figures(findings),
            "spot_check": {
                "size": len(check.images),
                "left": len(check.waiting),
                "skipped": check.skipped,
                "next": (findings and findings.more_checks) or USUAL_SIZE,
            },
            "improving": self.improver.progress(),
            "model": {
                "improved": models.uses_improved,
                "can_switch": models.has_improved,
                "comparison": models.comparison and models.comparison._asdict(),
            },
            "exporting": exporting and exporting._asdict(),
            "problems": list(filter(None, (labels.problem, assistant.problem, trouble))),
            "notices": [[number, *notice] for number, notice in self.notices.shown.items()],
        }

    def is_ready(self) -> bool:
        """Whether enough of the pile has been read to group it and to suggest images."""
        listed, pile = self.catalogue.listed(), self.assistant.pile
        read = filter(pile.rows.__contains__, listed) if pile else ()
        enough = min(len(listed), ENOUGH_TO_GROUP)
        return len(list(itertools.islice(read, enough))) == enough

    def views(self) -> Views:
        return self._views(SpotCheck.of(self.catalogue, self.labels))

    def _views(self, check: SpotCheck) -> Views:
        assistant, findings = self.assistant, self.assistant.findings
        found = assistant.pile, assistant.guesses, findings.estimate if findings else None
        return Views(self.catalogue, self.labels, *found, check.waiting)


def _figures(findings: Findings) -> Json | None:
    """Only a spot check gives an interval."""
    estimate = findings.estimate
    if math.isnan(estimate.accuracy):
        return None
    return {
        "accuracy": estimate.accuracy,
        "interval": estimate.interval if estimate.checks else None,
        "mean_recall": estimate.mean_recall,
        "worst": [findings.worst, estimate.recall[estimate.worst]],
        "checks": estimate.checks,
        "more_checks": findings.more_checks,
        "guessed": findings.guessed,
        "accepted": findings.accepted,
    }
