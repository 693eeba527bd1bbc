"""If, Loop, Scan and sequences, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import armnb


def types_in(net):
    return [node.layer.type for node in net.nodes]


def test_branches_read_the_outer_graph_and_give_different_sizes(f):
    x, flag, weights = f.Relu(f.input("n", 3)), f.input(dtype="bool", name="flag"), f.constant(f.weights(3, 4))
    then_branch = f.subgraph(lambda: [f.MatMul(x, weights), f.Identity(x)])
    else_branch = f.subgraph(lambda: [f.Concat(x, x, axis=0), f.Identity(f.constant([[1.0]]))])
    y, z = f.If(flag, then_branch=then_branch, else_branch=else_branch, outputs=2)
    f.check(f.Neg(y), z, feeds=[{"n": n, "flag": flag} for n in (2, 5) for flag in (True, False)])


def test_an_inner_branch_reads_the_outermost_graph(f):
    x, choice = f.input(3), f.input(dtype="int64", name="choice")

    def inner():
        branches = {"then_branch": f.subgraph(lambda: [f.Neg(x)]), "else_branch": f.subgraph(lambda: [f.Exp(x)])}
        return [f.If(f.Equal(choice, 1), **branches)]

    y = f.If(f.Equal(choice, 0), then_branch=f.subgraph(lambda: [f.Abs(x)]), else_branch=f.subgraph(inner))
    f.check(y, feeds=[{"choice": choice} for choice in range(3)])


def test_a_branch_on_a_free_size_follows_each_call(f):
    x = f.input("n", 3)
    branches = {"then_branch": f.subgraph(lambda: [f.Neg(x)]), "else_branch": f.subgraph(lambda: [f.Tile(x, [2, 1])])}
    f.check(f.If(f.Greater(f.Gather(f.Shape(x), 0), 2), **branches), feeds=[{"n": n} for n in (1, 4, 2, 3)])


@pytest.mark.parametrize("by_value", [False, True])
def test_branches_of_two_ranks_take_the_squeeze_and_check_that(f, by_value):
    x, flag = f.input(2, "n"), f.input(dtype="bool", name="flag")
    branches = {"then_branch": f.subgraph(lambda: [f.Squeeze(x, [1])]), "else_branch": f.subgraph(lambda: [f.Neg(x)])}
    y = f.If(flag if by_value else f.Equal(f.Gather(f.Shape(x), [1]), [1]), **branches)
    model = f.check(f.Exp(y), feeds=[{"n": 1, "flag": True}])
    assert "If" not in types_in(model.network)
    with pytest.raises(armnb.InputError, match="choose the other branch" if by_value else "size 1"):
        model(np.zeros((2, 1 if by_value else 3), np.float32), np.array(False))


def test_a_branch_that_cannot_fit_is_an_error_only_when_it_is_chosen(f):
    x, flag = f.input(2, 3), f.input(dtype="bool", name="flag")
    branches = {
        "then_branch": f.subgraph(lambda: [f.Reshape(x, [1, 5])]),
        "else_branch": f.subgraph(lambda: [f.Neg(x)]),
    }
    model = f.check(f.If(flag, **branches), feeds=[{"flag": False}])
    with pytest.raises(armnb.InputError, match=r"choose the other branch.*do not fill the shape \[1, 5\]"):
        model(np.zeros((2, 3), np.float32), np.array(True))


def test_branches_of_two_ranks_are_otherwise_refused(f):
    x = f.input(2, 3)
    branches = {"then_branch": f.subgraph(lambda: [f.Reshape(x, [6])]), "else_branch": f.subgraph(lambda: [f.Neg(x)])}
    with pytest.raises(armnb.UnsupportedError, match="one type and one rank"):
        armnb.load(f.save(f.If(f.input(dtype="bool"), **branches)))


def test_a_loop_carries_grows_scans_and_stops(f):
    x, count, weights = f.input("n", 3), f.input(dtype="int64", name="count"), f.constant(f.weights(3, 3))

    def body(i, condition, state, rows):
        state = f.Tanh(f.MatMul(f.Add(state, x), weights))
        return f.Less(i, 3), state, f.Concat(rows, state, axis=0), f.Mul(state, f.Cast(i, to=TensorProto.FLOAT))

    outputs = f.Loop(count, True, x, x, body=f.loop_body(body, "float32", "float32"), outputs=3)
    f.check(*outputs, feeds=[{"n": n, "count": count} for n, count in ((2, 1), (2, 9), (1, 3))])


def test_a_while_loop_may_never_run(f):
    x = f.input(name="x")

    def body(i, condition, value):
        value = f.Mul(value, 2.0)
        return f.Less(value, 100.0), value

    f.check(f.Loop("", f.Less(x, 100.0), x, body=f.loop_body(body, "float32")), feeds=[{"x": 0.3}, {"x": 500}])


def test_loops_nest_and_hold_a_branch(f):
    x = f.input(4)

    def inner(j, condition, total):
        branches = f.subgraph(lambda: [f.Add(total, x)]), f.subgraph(lambda: [f.Mul(total, 0.5)])
        return f.Identity(condition), f.If(f.Equal(f.Mod(j, 2), 0), then_branch=branches[0], else_branch=branches[1])

    def outer(i, condition, total):
        return f.Identity(condition), f.Loop(i, "", total, body=f.loop_body(inner, "float32"))

    f.check(f.Loop(5, "", x, body=f.loop_body(outer, "float32")))


def test_a_loop_of_float16_keeps_its_type(f):
    x = f.input(4, dtype="float16")
    body = f.loop_body(lambda i, condition, total: (f.Identity(condition), f.Add(total, x)), "float16")
    f.check(f.Loop(1, "", x, body=body))


@pytest.mark.parametrize(("axis", "backwards"), [(0, 0), (1, 1), (-1, 0)])
def test_scan(f, axis, backwards):
    x, start = f.input("n", "n2", "n3"), f.input("m", "m2")

    def body(state, row):
        state = f.Add(f.Mul(state, 0.5), row)
        return state, f.Neg(state)

    settings = {f"scan_{side}_axes": [axis] for side in ("input", "output")}
    settings |= {"scan_input_directions": [backwards], "scan_output_directions": [1 - backwards]}
    outputs = f.Scan(start, x, body=f.subgraph(body, "float32", "float32"), num_scan_inputs=1, outputs=2, **settings)
    sizes = dict(zip(("m", "m2"), np.delete([2, 3, 4], axis).tolist(), strict=True))
    f.check(*outputs, feeds=[{"n": 2, "n2": 3, "n3": 4, **sizes}])


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (1, 0), (0, 1), (-1, 1)])
def test_a_loop_appends_to_a_list_that_is_then_joined(f, axis, new_axis):
    x, count = f.input(2, 5), f.input(dtype="int64", name="count")

    def body(i, condition, items):
        item = f.Mul(x, f.Cast(i, to=TensorProto.FLOAT))
        if not new_axis:
            item = f.Slice(item, [0], f.Unsqueeze(i, [0]), [axis])
        return f.Identity(condition), f.SequenceInsert(items, item)

    items = f.Loop(count, True, f.SequenceEmpty(), body=f.loop_body(body, ["float32"]))
    joined = f.ConcatFromSequence(items, axis=axis, new_axis=new_axis)
    f.check(joined, f.SequenceLength(items), f.SequenceAt(items, -1), feeds=[{"count": 2}, {"count": 4}])


@pytest.mark.parametrize("steps", [3, "n"])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_loop_walks_along_a_split_tensor(f, steps, keepdims):
    items = f.SplitToSequence(f.input(2, steps), axis=1, keepdims=keepdims)
    body = f.loop_body(lambda i, condition: (f.Identity(condition), f.Exp(f.SequenceAt(items, i))))
    f.check(f.Loop(f.SequenceLength(items), True, body=body), feeds=[{"n": 4}, {"n": 1}])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("parts", [1, 2, "sizes"])
def test_a_free_number_of_parts(f, parts, axis):
    x = f.input(*["n", 3][:: -1 if axis else 1])
    sizes = f.input("count", dtype="int64", name="sizes") if parts == "sizes" else parts
    items = f.SplitToSequence(x, sizes, axis=axis, keepdims=int(parts != 1))
    body = f.loop_body(lambda i, condition: (f.Identity(condition), f.ReduceSum(f.SequenceAt(items, i))))
    outputs = [f.Loop(f.SequenceLength(items), True, body=body), f.SequenceAt(items, -1)]
    if parts == 1 or axis == 0:
        outputs.append(f.ConcatFromSequence(f.SequenceErase(items, 0), axis=0))
    f.check(*outputs, feeds=[{"n": 5, "count": 3, "sizes": [1, 3, 1]}, {"n": 6, "count": 2, "sizes": [2, 4]}])


def test_each_row_is_repeated_as_pytorch_writes_it(f):
    x, repeats = f.input("n", 3), f.input("n", dtype="int64", name="repeats")
    ones = f.ConstantOfShape(f.Shape(repeats), value=numpy_helper.from_array(np.ones(1, np.int64)))
    rows, counts = f.SplitToSequence(x, ones), f.SplitToSequence(repeats, ones)

    def body(i, condition, items):
        repeated = f.Expand(f.SequenceAt(rows, i), f.Concat(f.SequenceAt(counts, i), [3], axis=0))
        return f.Identity(condition), f.SequenceInsert(items, repeated)

    items = f.Loop(f.Size(repeats), True, f.SequenceEmpty(), body=f.loop_body(body, ["float32"]))
    f.check(f.ConcatFromSequence(items, axis=0), feeds=[{"n": 3, "repeats": [2, 1, 3]}])


def test_a_list_that_is_known_while_loading_leaves_no_trace(f):
    x = f.input(7, 2)
    items = f.SequenceErase(f.SequenceInsert(f.SplitToSequence(x, 3), f.Neg(x), 1), -2)
    model = f.check(f.ConcatFromSequence(f.Identity(items), axis=0), f.SequenceAt(items, -1))
    assert "ConcatSequence" not in types_in(model.network)


def test_a_list_is_changed_at_positions_that_are_data(f):
    x, position = f.input(2, 3), f.input(dtype="int64", name="position")
    items = f.SequenceConstruct(x, f.Concat(x, f.Exp(x), axis=0), f.Neg(x))
    longer, shorter = f.SequenceInsert(items, f.Slice(x, [1], [2]), position), f.SequenceErase(items, position)
    outputs = [f.ConcatFromSequence(each, axis=0) for each in (longer, shorter)]
    model = f.check(*outputs, f.SequenceAt(items, position), feeds=[{"position": p} for p in (0, 1, 2, -1, -3)])
    for outside in 4, -4:
        with pytest.raises(armnb.InputError, match="out of range"):
            model(np.zeros((2, 3), np.float32), np.array(outside))


def test_a_branch_gives_a_list(f):
    x, flag = f.input(2, 3), f.input(dtype="bool", name="flag")
    items = f.SequenceConstruct(x)
    branches = f.subgraph(lambda: [f.SequenceInsert(items, f.Neg(x))]), f.subgraph(lambda: [f.Identity(items)])
    y = f.ConcatFromSequence(f.If(flag, then_branch=branches[0], else_branch=branches[1]), axis=1)
    f.check(y, feeds=[{"flag": True}, {"flag": False}])


def test_children_are_saved_counted_and_drawn(f, tmp_path):
    x, weights = f.input(2, 3), f.constant(f.weights(3, 3))
    body = f.loop_body(lambda i, condition, y: (f.Identity(condition), f.MatMul(y, weights, name="mix")), "float32")
    net = armnb.load(f.save(f.Loop(3, True, x, body=body, name="repeat")))
    net.save(tmp_path / "loop.armnb")
    loaded, data = armnb.load(tmp_path / "loop.armnb"), np.ones((2, 3), np.float32)
    np.testing.assert_array_equal(armnb.compile(loaded)(data), armnb.compile(net)(data))
    row = loaded.summary().set_index("layer").loc["repeat/body/mix"]
    assert (row.parent, row.parameters, row.operations) == ("repeat", 9, 2 * 2 * 3 * 3)
    assert "mix" in loaded._repr_svg_()
