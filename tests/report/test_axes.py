import numpy as np

from poe_cvx import ItemMap, learn, load_data
from poe_cvx.report.axes import describe_axes


def test_axis_poles_are_the_ends_of_a_one_dimensional_map(tmp_path):
    rng, rows = np.random.default_rng(0), ["anchor,closer,farther"]
    for _ in range(1500):
        anchor, *options = rng.choice(20, 3, replace=False)
        closer, farther = sorted(options, key=lambda item: np.log(abs(item - anchor)) + rng.normal(scale=0.5))
        rows.append(f"{anchor},{closer},{farther}")
    (tmp_path / "triplets.csv").write_text("\n".join(rows))
    model = learn(load_data(tmp_path))
    item_map, (axis,) = ItemMap.of(model), describe_axes(model, [], 1)
    assert "one dimension" in item_map.caption
    ids = [item_map.items.ids[index] for index in np.argsort(item_map.points[:, 0])]
    assert (axis.low.ids, axis.high.ids) == (ids[:5], ids[::-1][:5])
