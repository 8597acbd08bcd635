import os

import pytest

from unstick.models.remote import caller, health


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """No key or address comes from the developer's own environment."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(caller, "FIRST_WAIT", 0.01)
    monkeypatch.setattr(health, "PATIENCE", 0.3)
