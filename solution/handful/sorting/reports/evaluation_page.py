"""An evaluation's confusion matrix and worst mistakes, and the page that shows them."""

from collections import Counter
from dataclasses import dataclass, field
from html import escape

from handful.sorting.images.items import Item
from handful_data.files import natural_order
from handful_scoring.pages import page, paragraph, table
from .figures import figure

_TITLE = "Handful evaluation"
MARK = f"<title>{_TITLE}</title>".encode()
_MOST_CLASSES = 30
_THUMBNAIL = 160
_MISTAKES = 24
_STYLE = """
.matrix { width: auto; font-size: 12px; }
.matrix td { text-align: center; min-width: 1.9em; padding: .2rem; border: 1px solid #8882; }
.matrix th { font-weight: 400; padding: .2rem .4rem; border: 0; white-space: nowrap; }
.matrix thead th { vertical-align: bottom; } .matrix tbody th { text-align: right; }
.matrix thead span { writing-mode: vertical-rl; rotate: 180deg; }
.mistakes { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, 160px); }
figure { margin: 0; font-size: 13px; overflow-wrap: anywhere; }
figure img { width: 160px; height: 160px; object-fit: contain; display: block; }
"""


@dataclass(frozen=True)
class Mistake:
    """An image that was given the wrong class."""

    item: Item
    truth: str
    answer: str
    confidence: float


@dataclass
class Confusion:
    """A confusion matrix, with the mistakes that were made most confidently."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By true class and answer."""
    _mistakes: dict[str, Mistake] = field(default_factory=dict)

    def add_mistake(self, mistake: Mistake) -> None:
        """An image that recurs in many episodes is shown once, at its worst."""
        earlier = self._mistakes.get(mistake.item.name)
        if earlier is None or mistake.confidence > earlier.confidence:
            self._mistakes[mistake.item.name] = mistake
        if len(self._mistakes) > 4 * _MISTAKES:
            self._mistakes = {kept.item.name: kept for kept in self.worst}

    @property
    def worst(self) -> list[Mistake]:
        return sorted(self._mistakes.values(), key=lambda m: -m.confidence)[:_MISTAKES]

    @property
    def totals(self) -> dict[str, int]:
        totals = Counter[str]()
        for (truth, _), count in self.counts.items():
            totals[truth] += count
        return {name: totals[name] for name in sorted(totals, key=natural_order)}

    @property
    def recall(self) -> dict[str, float]:
        return {name: self.counts[name, name] / total for name, total in self.totals.items()}


def render(headline: str, lead: str, confusion: Confusion, mistakes: str = "Worst mistakes") -> str:
    """`lead` explains the headline, and `mistakes` is the heading over the pictures."""
    totals, recall = confusion.totals, confusion.recall
    weakest = sorted(recall, key=recall.__getitem__)
    shown = sorted(weakest[:_MOST_CLASSES], key=natural_order)
    subset = f" Only the {len(shown)} weakest classes are shown." * (len(shown) < len(weakest))
    figures = "".join(map(_figure, confusion.worst))
    sections = [
        f'<p class="score">{headline}</p>',
        paragraph(lead),
        "<h2>Confusion matrix</h2>",
        paragraph(f"A row is a true class, and a column is an answer.{subset}"),
        _matrix(confusion, shown),
        f"<h2>{mistakes}</h2>",
        paragraph(
            "The wrong answers that were given most surely." if figures else "There are none."
        ),
        f'<div class="mistakes">{figures}</div>',
        "<h2>Recall</h2>",
        table(
            ("Class", "Queries", "Recall"), ((n, totals[n], f"{recall[n]:.1%}") for n in weakest)
        ),
    ]
    return page(_TITLE, sections, _STYLE)


def _matrix(confusion: Confusion, rows: list[str]) -> str:
    totals = confusion.totals
    strays = [answer for (truth, answer), _ in confusion.counts.most_common() if truth in rows]
    columns = list(dict.fromkeys([*rows, *strays]))[: _MOST_CLASSES + 10]

    def cell(truth: str, answer: str) -> str:
        count = confusion.counts[truth, answer]
        colour = "0 114 178" if truth == answer else "213 94 0"
        opacity = 0.7 * (count / totals[truth]) ** 0.5
        return f'<td style="background: rgb({colour} / {opacity:.2f})">{count or ""}</td>'

    head = "".join(f"<th><span>{escape(name)}</span></th>" for name in columns)
    body = "".join(
        f"<tr><th>{escape(truth)}</th>{''.join(cell(truth, answer) for answer in columns)}</tr>"
        for truth in rows
    )
    return (
        f'<div class="table"><table class="matrix"><thead><tr><th></th>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _figure(mistake: Mistake) -> str:
    truth, answer = escape(mistake.truth), escape(mistake.answer)
    caption = f"<b>{truth}</b>, taken for {answer} ({mistake.confidence:.0%})"
    return figure(mistake.item, caption, _THUMBNAIL)
