from octkeras.evaluation import tables


def test_a_plot_draws_the_intervals_that_the_table_has(tmp_path, monkeypatch):
    figures = []

    def render(draw, *arguments, kind):
        figures.append(draw(*arguments))
        return b""

    monkeypatch.setattr(tables, "render", render)
    rows = [{"name": "a", "accuracy": 0.9, "accuracy from": 0.8, "accuracy to": 0.95, "ECE": 0.1}]
    tables.write_table(tmp_path / "table", rows, title="Trial", plot=["accuracy", "ECE"])

    accuracy, ece = (panel.collections[0].get_segments() for panel in figures[0].axes)
    assert [line.tolist() for line in accuracy] == [[[0.8, 0], [0.95, 0]]]
    assert not any(map(len, ece))
