import copy
import itertools

import drawn
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import queuesim
from queuesim.analysis.figures.network import SIZES, arrange, path


def line(stations):
    """A re-entrant line, whose last station sends jobs all the way back."""
    last = 3 * stations
    onward = {k: k + 3 for k in range(1, last - 2)} | {last - 2: 2}
    queues = [
        {
            "name": f"q{k}",
            "rate": 0.1 * (k in (1, 3)),
            "next": {f"q{onward[k]}": 1} if k in onward else {},
        }
        for k in range(1, last + 1)
    ]
    pools = [
        {
            "name": f"s{s}",
            "count": 1,
            "load": s / 100,
            "serves": {f"q{3 * s - i}": 1 for i in range(3)},
        }
        for s in range(1, stations + 1)
    ]
    return {"queues": queues, "pools": pools, "conflicts": []}


@st.composite
def networks(draw):
    names = [f"q{i}" for i in range(draw(st.integers(2, 25)))]

    def some(least, most):
        return draw(st.lists(st.sampled_from(names), min_size=least, max_size=most, unique=True))

    routes = draw(st.integers(0, 2))
    queues = [
        {
            "name": n,
            "rate": draw(st.sampled_from([0, 0.5])),
            "next": dict.fromkeys(some(0, routes), 0.4),
        }
        for n in names
    ]
    pools = [
        {"name": f"s{i}", "count": 2, "load": 0.5, "serves": dict.fromkeys(some(1, 4), 0.5)}
        for i in range(draw(st.integers(1, 8)))
    ]
    return {"queues": queues, "pools": pools, "conflicts": [some(2, 3)]}


def words(network):
    result = copy.copy(drawn.result("format1/run_gated"))
    result.document = result.document | {"network": network}
    ax = queuesim.plot.network(result, Figure().subplots())
    return {text.get_text() for text in [*ax.texts, *ax.get_yticklabels(), ax.title]}


@settings(max_examples=6)
@given(networks())
def test_every_queue_and_pool_is_drawn_in_a_place_of_its_own(network):
    boxes = [(at, SIZES[kind]) for (kind, _), at in arrange(network).places.items()]
    for (a, size_a), (b, size_b) in itertools.combinations(boxes, 2):
        assert (np.abs(a - b) > (size_a + size_b) / 2).any()
    names = {queue["name"] for queue in network["queues"]}
    assert names | {f"{pool['name']} × 2" for pool in network["pools"]} <= words(network)


def test_the_way_back_along_a_line_crosses_no_queue():
    layout = arrange(line(7))
    points = path(layout, ("queue", "q19"), ("queue", "q2"), [])
    for (kind, _), at in layout.places.items():
        assert (np.abs(points - at) > SIZES[kind] / 2).any(axis=1).all()
    assert np.hypot(*(points[-1] - layout.places["queue", "q2"])) < 0.5


def test_a_network_too_large_to_draw_gives_its_most_loaded_pools():
    found = words(line(40))
    assert any("120 queues, 40 pools" in text for text in found)
    assert "s40" in found
    assert "s1" not in found
