"""`handful distil`: teaches a small, quick student to do what a predictor or a model does."""

from argparse import Namespace

from handful.api.model import load_predictor
from handful.cli.flags import decoding_of, places, run_of
from handful.cli.predictors import allowed
from handful.model.storage import MANIFEST, load_model
from handful.sorting.images.items import items_of
from handful.sorting.learning.jobs import run_fit
from handful.sorting.learning.student_job import run_distil
from handful.sorting.reports.leaderboard import format_leaderboard
from handful.sorting.students.distillation import Distillation, compared_with


def main(arguments: Namespace) -> None:
    (run := run_of(arguments)).check_apart_from(arguments.teacher)
    data = places(arguments, arguments.images)
    if (arguments.teacher / MANIFEST).is_file():
        model = load_model(arguments.teacher, allowed(arguments))
        small, budget = run_fit(run, data, decoding_of(arguments), model)
        print(format_leaderboard(small.history), compared_with(model, small), sep="\n\n")
    else:
        pile, reading = (
            list(items_of(data)),
            {"pixel_range": arguments.pixel_range, "page": arguments.page},
        )
        teacher = load_predictor(arguments.teacher, allow=allowed(arguments), **reading)
        student, budget = run_distil(run, teacher._answerer, pile)
        print(Distillation.of(student.model))
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.")
