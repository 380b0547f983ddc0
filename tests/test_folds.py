from experiments.pretraining.folds import folds_of


def test_tasks_that_share_strings_are_held_out_together():
    strings = {name: [f"{name} {k}" for k in range(300)] for name in "abcdefg"}
    strings["b"] += strings["a"][:50]
    strings["g"] += [text.upper() for text in strings["b"][:50]]
    strings["d"] += strings["c"][:1]
    assert folds_of(strings) == [["a", "b", "g"], ["c", "e"], ["d", "f"]]
