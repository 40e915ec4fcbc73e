import pytest

from synthetic.cards import Boot, Visit, create_synthetic_card


@pytest.fixture
def card(tmp_path):
    """Tracks of Fredy, Taï and an unknown ape, from the trap "ridge"."""
    visits = [Visit(100, "Fredy"), Visit(200, "Taï", 0.87), Visit(9000, None, 0.4, 1)]
    return create_synthetic_card(tmp_path / "card", Boot("ridge", "aaaa0001"), visits)


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"
