"""The parts of an ONNX export that see more than a square: a close look, and the outline."""

from collections.abc import Sequence
from string import Template
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.methods.learners.base import Learner
from handful.methods.learners.patches import PatchEncoder, summarise
from handful.methods.patches import layout
from handful.methods.patches.background import FLOOR, FOCUSES, PEAKS, Background
from handful.methods.patches.coreset import CLUSTERS
from handful.methods.patches.outline import FREQUENCIES
from handful.methods.patches.salience import GAIN, MOST_SCORE
from handful.model.member import View
from handful.model.novelty import DOUBLING, STEEPNESS, Novelty

_SHARED = {"", "planes", "frame", "outline", "tiles", "sources", "tiles_of", "points", "centres"}
# `Layout`, in ONNX's own syntax, since torch cannot trace shapes that depend on arithmetic. Most
# values are a pair: that of the rows, and that of the columns.
_LAYOUT = Template("""
one = Constant <value = double {1}> ()
half = Constant <value = double {0.5}> ()
patch = Constant <value = double {$patch}> ()
usual = Constant <value = double {$usual}> ()
large = Constant <value = double {$LARGE}> ()
most_growth = Constant <value = double {$most_growth}> ()
most_zoom = Constant <value = double {$most_zoom}> ()
fewest = Constant <value = double {$FEWEST_PATCHES}> ()
strip = Constant <value = double {$strip}> ()
longest = Constant <value = double {$LONGEST}> ()
one_tile = Constant <value = double {$ONE_TILE}> ()
lone_side = Constant <value = double {$LONE_TILE_SIDE}> ()
tile_side = Constant <value = double {$TILE_SIDE}> ()
overlap = Constant <value = double {$OVERLAP}> ()
area = ReduceProd <keepdims = 0> (size)
shorter = ReduceMin <keepdims = 0> (size)
longer = ReduceMax <keepdims = 0> (size)
patch_area = Mul(patch, patch)
own = Div(area, patch_area)
largeness = Div(own, large)
free_growth = Sqrt(largeness)
some_growth = Max(free_growth, one)
growth = Min(some_growth, most_growth)
grown = Mul(usual, growth)
zoomed = Mul(most_zoom, own)
wanted = Min(grown, zoomed)
count = Max(wanted, fewest)
density = Div(count, area)
even_scale = Sqrt(density)
across_scale = Div(strip, shorter)
own_scale = Div(one, patch)
strip_scale = Min(across_scale, own_scale)
free_scale = Max(even_scale, strip_scale)
most_scale = Div(longest, longer)
scale = Min(free_scale, most_scale)
exact = Mul(scale, size)
raised = Add(exact, half)
rounded = Floor(raised)
lengths = Max(rounded, one)
patches = ReduceProd <keepdims = 0> (lengths)
is_lone = LessOrEqual(patches, one_tile)
most_side = Where(is_lone, lone_side, tile_side)
exact_counts = Div(lengths, most_side)
real_counts = Ceil(exact_counts)
seams = Sub(real_counts, one)
shared = Mul(seams, overlap)
covered = Add(lengths, shared)
exact_sides = Div(covered, real_counts)
real_sides = Ceil(exact_sides)
grid = Cast <to = 7> (lengths)
counts = Cast <to = 7> (real_counts)
sides = Cast <to = 7> (real_sides)
i0 = Constant <value_int = 0> ()
i1 = Constant <value_int = 1> ()
step = Constant <value_int = $patch> ()
at1 = Constant <value_ints = [1]> ()
rest = Constant <value_ints = [-1]> ()
three = Constant <value_ints = [3]> ()
black = Constant <value_float = 0.0> ()
white = Constant <value_float = 255.0> ()
$columns
$rows
images = Shape <start = 0, end = 1> (planes)
split_shape = Concat <axis = 0> (images, three, y_shape, x_shape)
split = Reshape(y_cut, split_shape)
ordered = Transpose <perm = [0, 2, 4, 1, 3, 5]> (split)
tile_pixels = Mul(sides, step)
tiles_shape = Concat <axis = 0> (rest, three, tile_pixels)
tiles = Reshape(ordered, tiles_shape)
tiles_above = Mul(y_tile, x_count)
tiles_above_down = Unsqueeze(tiles_above, at1)
tile_of = Add(tiles_above_down, x_tile)
rows_before = Mul(tile_of, y_side)
y_place_down = Unsqueeze(y_place, at1)
row_of = Add(rows_before, y_place_down)
row_start = Mul(row_of, x_side)
source_grid = Add(row_start, x_place)
source_list = Reshape(source_grid, rest)
image_count = Squeeze(images)
image_list = Range(i0, image_count, i1)
image_down = Unsqueeze(image_list, at1)
tile_count = Mul(y_count, x_count)
first_tiles = Mul(image_down, tile_count)
tile_list = Range(i0, tile_count, i1)
tiles_of = Add(first_tiles, tile_list)
tile_area = Mul(y_side, x_side)
first_patches = Mul(first_tiles, tile_area)
sources = Add(first_patches, source_list)
""")
# Pillow resizes one axis at a time, columns first, and rounds in between.
_AXIS = Template("""
${a}_length = Gather(grid, $place)
${a}_count = Gather(counts, $place)
${a}_side = Gather(sides, $place)
${a}_pixels = Mul(${a}_length, step)
${a}_sizes = Mul(${a}_pixels, at1)
${a}_resized = Resize <mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1,
    axes = [$axis]> ($image, , , ${a}_sizes)
${a}_rounded = Round(${a}_resized)
${a}_bytes = Clip(${a}_rounded, black, white)
${a}_numbers = Range(i0, ${a}_count, i1)
${a}_room = Sub(${a}_length, ${a}_side)
${a}_seams = Sub(${a}_count, i1)
${a}_steps = Max(${a}_seams, i1)
${a}_far = Mul(${a}_numbers, ${a}_room)
${a}_starts = Div(${a}_far, ${a}_steps)
${a}_first = Mul(${a}_starts, step)
${a}_first_down = Unsqueeze(${a}_first, at1)
${a}_span = Mul(${a}_side, step)
${a}_within = Range(i0, ${a}_span, i1)
${a}_taken = Add(${a}_first_down, ${a}_within)
${a}_shape = Shape(${a}_taken)
${a}_list = Reshape(${a}_taken, rest)
${a}_cut = Gather <axis = $axis> (${a}_bytes, ${a}_list)
${a}_all = Range(i0, ${a}_length, i1)
${a}_free = Max(${a}_room, i1)
${a}_halves = Add(${a}_all, ${a}_all)
${a}_middles = Add(${a}_halves, i1)
${a}_beyond = Sub(${a}_middles, ${a}_side)
${a}_spread = Mul(${a}_beyond, ${a}_seams)
${a}_raised = Add(${a}_spread, ${a}_free)
${a}_twice = Add(${a}_free, ${a}_free)
${a}_nearest = Div(${a}_raised, ${a}_twice)
${a}_tile = Clip(${a}_nearest, i0, ${a}_seams)
${a}_start = Gather(${a}_starts, ${a}_tile)
${a}_place = Sub(${a}_all, ${a}_start)
""")
# `farthest_points`, as a loop: torch would trace each of its steps.
_FARTHEST = Template("""
rounds = Constant <value_int = $rounds> ()
always = Constant <value = bool {1}> ()
centre = ReduceMean(points, at1)
from_centre = Sub(points, centre)
at2 = Constant <value_ints = [2]> ()
to_centre = ReduceSumSquare(from_centre, at2)
first = ArgMin <axis = 1> (to_centre)
squares = ReduceSumSquare(points, at2)
far = Constant <value_float = 1e9> ()
no_gaps = Add(squares, far)
last_place, last_gaps, places = Loop (rounds, always, first, no_gaps) <body = body (
    int64 round, bool going, int64[n, 1, 1] place, float[n, p, 1] gaps
) => (bool goes_on, int64[n, 1, 1] next, float[n, p, 1] nearer, int64[n, 1, 1] taken) {
    goes_on = Identity(going)
    taken = Identity(place)
    point = GatherND <batch_dims = 1> (points, place)
    point_square = GatherND <batch_dims = 1> (squares, place)
    upright = Transpose <perm = [0, 2, 1]> (point)
    products = MatMul(points, upright)
    twice = Add(products, products)
    partial = Sub(squares, twice)
    distances = Add(partial, point_square)
    nearer = Min(gaps, distances)
    next = ArgMax <axis = 1> (nearer)
}>
inner = Constant <value_ints = [2, 3]> ()
listed = Squeeze(places, inner)
centres = Transpose(listed)
""")
_SIZE = """
whole_size = Shape <start = 2> (planes)
size = Cast <to = 11> (whole_size)
outline = Cast <to = 1> (whole_size)
"""


def with_frame_nodes(traced: Sequence[Any], view: View | None) -> list[Any]:
    """The `traced` nodes, and all that leads from `planes` to their inputs other than squares.

    `view` is that of any close look.
    """
    if view is None:
        return [*_parsed(_SIZE), *traced]
    is_close = view.patches > layout.FEWEST_PATCHES
    tiling = _LAYOUT.substitute(
        vars(layout),
        patch=view.patch,
        usual=view.patches,
        most_zoom=layout.MOST_ZOOM**2,
        most_growth=layout.MOST_GROWTH if is_close else 1,
        strip=layout.STRIP * is_close,
        columns=_AXIS.substitute(a="x", place="i1", axis=3, image="frame"),
        rows=_AXIS.substitute(a="y", place="i0", axis=2, image="x_cut"),
    )
    before, after, late = list[Any](), list[Any](), {"centres"}
    for node in traced:
        if node.op_type == "Shape" and node.input[0] == "centres":  # It counts the images.
            node.input[0] = "sources"
        is_late = not late.isdisjoint(node.input)
        (after if is_late else before).append(node)
        late.update(node.output if is_late else ())
    loop = _parsed(_FARTHEST.substitute(rounds=CLUSTERS))
    return [*_parsed(_SIZE + tiling), *before, *loop, *after]


def _parsed(text: str) -> list[Any]:
    """Nodes whose own values have names that torch does not give."""
    from onnx import parser

    def rename(graph: Any) -> None:
        for value in (*graph.input, *graph.output):
            value.name = f"frames/{value.name}"
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [name if name in _SHARED else f"frames/{name}" for name in names]
            for attribute in node.attribute:
                rename(attribute.g)

    rename(graph := parser.parse_graph(f"frames () => () {{{text}}}"))
    return list(graph.node)


class CloseFeatures(nn.Module):
    """`Background.features` of n frames of one size, and the points whose `centres` it takes."""

    def __init__(self, learner: Learner, patch: int, background: Background) -> None:
        super().__init__()
        self.patches, self.patch = PatchEncoder(learner, patch), patch
        self.neighbours, self.bank = background.neighbours, _tensor(background.bank)
        self.rarities, self.peaks = _tensor(background.rarities), _tensor(background.peaks)
        self.salience = _tensor(background.salience.weights) if background.salience else None

    def traced(self, images: Any) -> dict[str, tuple[Tensor, dict[int, Any]]]:
        """An example of each input, with its dimensions that vary. `images` is their number's."""
        free, patch = torch.export.Dim.DYNAMIC, self.patch
        return {
            "tiles": (torch.zeros(6, 3, 5 * patch, 7 * patch), {0: free, 2: free, 3: free}),
            "sources": (torch.zeros(2, 11, dtype=torch.long), {0: images, 1: free}),
            "tiles_of": (torch.zeros(2, 3, dtype=torch.long), {0: images, 1: free}),
            "centres": (torch.zeros(2, CLUSTERS, dtype=torch.long), {0: images}),
        }

    def forward(
        self, tiles: Tensor, sources: Tensor, tiles_of: Tensor, centres: Tensor
    ) -> tuple[Tensor, Tensor]:
        patches, summaries = self.patches(tiles / 255)
        patches = patches.flatten(0, 1)[sources]
        codes, steps, owners, pooled = summarise(patches, summaries[tiles_of], centres)
        vectors = (codes * steps).flatten(2)
        counts = (owners[:, None] == torch.arange(CLUSTERS)[:, None]).float().sum(2)
        gaps = torch.unflatten(-2 * vectors @ self.bank.flatten(0, 1).T, 2, self.bank.shape[:2])
        gaps = (gaps + self.bank.square().sum(2)).amin(3) + vectors.square().sum(2, keepdim=True)
        rarity = gaps.clamp(min=FLOOR).topk(self.neighbours, largest=False).values.mean(2)
        if self.salience is not None:
            likeness = (vectors @ self.salience[:-1] + self.salience[-1]).amax(2)
            rarity = rarity * (GAIN * likeness.clamp(-MOST_SCORE, MOST_SCORE)).exp()
        scores = (rarity - self.rarities[0]) / self.rarities[1]
        logits = _tensor(FOCUSES)[:, None] * scores[:, None] + counts.log()[:, None] / 2
        focused = torch.unflatten(logits.softmax(2) @ vectors, 2, codes.shape[2:])
        ranked, order = rarity.topk(CLUSTERS)
        counts = counts.gather(1, order)[:, None]
        taken = (_tensor(PEAKS)[:, None] - (counts.cumsum(2) - counts)).clamp(min=0).minimum(counts)
        peaks = ((taken * ranked[:, None]).sum(2) / taken.sum(2)).log()
        angles = 2 * ((peaks - self.peaks[0]) / self.peaks[1] / 4).atan()
        turned = torch.cat([angles.cos(), angles.sin()], 1) / len(PEAKS) ** 0.5
        parts = [functional.normalize(focused, dim=3).flatten(1), pooled.flatten(1), turned]
        return torch.cat(
            [functional.normalize(torch.cat(parts, 1)), peaks[:, 1:2]], 1
        ), patches.flatten(2)


class OutlineFeatures(nn.Module):
    """`outline_of` a height and a width, as one row that serves every image."""

    def forward(self, size: Tensor) -> Tensor:
        height, width = size.log()
        angles = torch.stack([(width - height).abs(), (width + height) / 2])[:, None]
        angles = angles * _tensor(FREQUENCIES)
        return functional.normalize(torch.cat([angles.cos(), angles.sin()], 1).view(1, -1))


class BesideNormal(nn.Module):
    """`Novelty.answer`, with the threshold inside. The column after the last means unknown."""

    def __init__(self, novelty: Novelty, false_alarms: float) -> None:
        super().__init__()
        self.weights, self.bias = _tensor(novelty.weights), novelty.bias
        self.means, self.least = _tensor(novelty.kinds.means), _tensor(novelty.kinds.least)
        self.normal, self.threshold = novelty.normal, novelty.threshold(false_alarms)

    def forward(self, features: Tensor, known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The probabilities, the label's column and the novelty."""
        scores, ways = features @ self.weights + self.bias, known.shape[1]
        known = known * (features[:, : len(self.means)] @ self.means > self.least)
        alarm = (STEEPNESS * (scores - self.threshold)).sigmoid()[:, None]
        probabilities = torch.where(torch.arange(ways) == self.normal, 1 - alarm, alarm * known)
        column = probabilities.argmax(1)
        is_named = (column != self.normal) & (probabilities.amax(1) > 1 - probabilities.sum(1))
        column = torch.where((scores > self.threshold) & ~is_named, ways, column)
        return probabilities, column, 2 ** (scores / DOUBLING).clamp(max=100)


def _tensor(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)
