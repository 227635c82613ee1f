import doctest
import inspect

import pytest

import bmfkit
from bmfkit.download.source import ENDPOINT_NAMES, Endpoints


@pytest.fixture(autouse=True)
def no_endpoint_variables(monkeypatch):
    """These tests only build addresses, and send no request."""
    for name in ENDPOINT_NAMES:
        monkeypatch.delenv(f"BMFKIT_{name.upper()}", raising=False)


def test_an_argument_overrides_the_environment_which_overrides_the_settings(monkeypatch):
    monkeypatch.setenv("BMFKIT_BUCKET", "environment")
    monkeypatch.setenv("BMFKIT_RAW_PREFIX", "environment")
    settings = dict.fromkeys(["bucket", "raw_prefix", "legacy_prefix"], "settings")
    endpoints = Endpoints(bucket="argument").with_settings(settings)
    assert endpoints.chosen() == {"bucket": "argument", "raw_prefix": "environment", "legacy_prefix": "settings"}


def test_a_mirror_of_the_irs_also_serves_the_lists_unless_they_have_their_own_address():
    mirror = Endpoints(irs_url="http://127.0.0.1:9/irs")
    assert mirror.with_settings({}).lists_url == "http://127.0.0.1:9/irs"
    assert mirror.with_settings({"lists_url": "http://127.0.0.1:9/lists"}).lists_url == "http://127.0.0.1:9/lists"


def test_the_endpoints_example_runs():
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(Endpoints), {"bmfkit": bmfkit}, "Endpoints", None, 0)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0
