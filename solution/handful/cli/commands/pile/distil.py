"""`handful distil`: teaches a small, quick student to answer as a predictor does."""

from argparse import Namespace

from handful.api.model import load_predictor
from handful.cli.flags import places, run_of
from handful.cli.predictors import allowed
from handful.sorting.images.items import items_of
from handful.sorting.learning.student_job import run_distil
from handful.sorting.students.distillation import Distillation


def main(arguments: Namespace) -> None:
    (run := run_of(arguments)).check_apart_from(arguments.teacher)
    pile = list(items_of(places(arguments, arguments.images)))
    reading = {"pixel_range": arguments.pixel_range, "page": arguments.page}
    teacher = load_predictor(arguments.teacher, allow=allowed(arguments), **reading)
    student, budget = run_distil(run, teacher._answerer, pile)
    print(Distillation.of(student.model))
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.")
