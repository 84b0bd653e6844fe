"""Pillow's reducing and bilinear resizing as ONNX nodes, to the last grey level.

ONNX's own Resize rounds otherwise, and on a smooth image that can change the answer. So this
follows Pillow's arithmetic, which is all in integers.
"""

from collections.abc import Sequence
from typing import Any

from handful.sorting.images.arrays import kept_side

# Each takes `x` and gives `y`, both [images, 3, height, width] of int32.
_REDUCE = """
    size = Shape<start=2>(x)
    shortest = ReduceMin(size)
    times = Div(shortest, kept)
    factor = Max(times, one)
    most = Sub(factor, one)
    covered = Add(size, most)
    blocks = Div(covered, factor)
    whole = Mul(blocks, factor)
    missing = Sub(whole, size)
    pads = Concat<axis=0>(zero, zero, zero, zero, zero, zero, missing)
    rows, columns = Split<num_outputs=2>(blocks)
    shape = Concat<axis=0>(zero, zero, rows, factor, columns, factor)
    one_image = Concat<axis=0>(one, one, size)
    ones = ConstantOfShape<value=int32[1] {1}>(one_image)
    padded = Pad(x, pads)
    padded_ones = Pad(ones, pads)
    cut = Reshape(padded, shape)
    cut_ones = Reshape(padded_ones, shape)
    short_sums = ReduceSum<keepdims=0>(cut, within)
    short_counts = ReduceSum<keepdims=0>(cut_ones, within)
    sums = Cast<to=7>(short_sums)
    counts = Cast<to=7>(short_counts)
    halves = Div(counts, two)
    rounded = Add(sums, halves)
    inverse = Div(unit, counts)
    scaled = Mul(rounded, inverse)
    means = Div(scaled, unit)
    y = Cast<to=6>(means)
"""
# Resizes the last axis with a triangle filter, and swaps it with the one before.
_RESIZE = """
    length = Shape<start=3>(x)
    count = Squeeze(length)
    old = Range(first, count, step)
    old_column = Unsqueeze(old, one)
    old_doubled = Mul(old_column, two)
    old_middles = Add(old_doubled, one)
    old_places = Mul(old_middles, side)
    new_places = Mul(new_middles, length)
    offsets = Sub(old_places, new_places)
    distances = Abs(offsets)
    longer = Max(length, side)
    reach = Mul(longer, two)
    heights = Sub(reach, distances)
    triangle = Max(heights, zero)
    areas = ReduceSum(triangle, zero)
    scaled = Mul(triangle, two_units)
    raised = Add(scaled, areas)
    two_areas = Mul(areas, two)
    long_weights = Div(raised, two_areas)
    weights = Cast<to=6>(long_weights)
    sums = MatMul(x, weights)
    rounded = Add(sums, half_unit)
    levels = Div(rounded, unit)
    y = Transpose<perm=[0, 1, 3, 2]>(levels)
"""
_SMALL_NUMBERS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}"
_REDUCING_UNIT, _RESIZING_UNIT = 1 << 24, 1 << 22


def add_squeezing(graph: Any, sides: Sequence[int], detail: int = 0) -> list[Any]:
    """The nodes that make each `squeezed_<side>` of `pixels`. The graph gets their constants.

    For a view that needs that `detail`, they also give `frame`, which is only reduced.
    """
    from onnx import TensorProto, compose, helper, parser

    nodes = [
        helper.make_node("Transpose", ["pixels"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["planes"], ["levels"], to=TensorProto.INT32),
    ]

    def then(source: str, body: str, constants: str) -> str:
        text = f"step (int32[] x) => (int32[] y) <{_SMALL_NUMBERS}, {constants}> {{{body}}}"
        step = compose.add_prefix_graph(parser.parse_graph(text), prefix := f"squeeze{len(nodes)}/")
        nodes.extend([helper.make_node("Identity", [source], [f"{prefix}x"]), *step.node])
        graph.initializer.extend(step.initializer)
        return f"{prefix}y"

    def reduced(source: str, side: int) -> str:
        constants = f"int64[1] kept = {{{kept_side(side)}}}, int64[2] within = {{3, 5}}"
        return then(source, _REDUCE, f"{constants}, int64 unit = {{{_REDUCING_UNIT}}}")

    kept = reduced("levels", largest := max([detail, *sides]))
    if detail:
        nodes.append(helper.make_node("Cast", [kept], ["frame"], to=TensorProto.FLOAT))
    for side in sides:
        image = kept if kept_side(side) == kept_side(largest) else reduced(kept, side)
        middles = ", ".join(map(str, range(1, 2 * side, 2)))
        constants = f"""int64[1] side = {{{side}}}, int64[{side}] new_middles = {{{middles}}},
            int64 first = {{0}}, int64 step = {{1}}, int64 two_units = {{{2 * _RESIZING_UNIT}}},
            int32 unit = {{{_RESIZING_UNIT}}}, int32 half_unit = {{{_RESIZING_UNIT // 2}}}"""
        image = then(then(image, _RESIZE, constants), _RESIZE, constants)
        nodes.append(helper.make_node("Cast", [image], [f"squeezed_{side}"], to=TensorProto.FLOAT))
    return nodes
