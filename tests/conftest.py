import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from factory import organizations, write
from hypothesis import HealthCheck, settings
from workbook_checks import check_written_workbooks  # noqa: F401 (checks every workbook that a test writes)

import bmfkit
from bmfkit.core.files import PACKAGE
from bmfkit.lookups import FOLDER

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No default may reach the IRS, AWS or a metadata address. Nothing listens on this port.
NOWHERE = "http://127.0.0.1:9"
for name in [name for name in os.environ if name.startswith(("AWS_", "BMFKIT_")) and name != "BMFKIT_REAL_DATA"]:
    del os.environ[name]
os.environ |= {
    "BMFKIT_IRS_URL": NOWHERE,
    "BMFKIT_LISTS_URL": NOWHERE,
    "BMFKIT_S3_ENDPOINT": NOWHERE,
    "AWS_ENDPOINT_URL": NOWHERE,
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "XDG_CACHE_HOME": str(Path(tempfile.gettempdir()) / "bmfkit-tests-cache"),
    "NO_PROXY": "127.0.0.1",
}
REAL_DATA = Path(os.environ["BMFKIT_REAL_DATA"]).resolve() if os.environ.get("BMFKIT_REAL_DATA") else None


def pytest_runtest_setup(item):
    if os.name == "nt" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Each test runs in a workspace of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def real():
    return REAL_DATA or pytest.skip("BMFKIT_REAL_DATA is not set")


@pytest.fixture
def build(root):
    """Run a frame as a vintage."""

    def build(frame=None, vintage="2026-04", **options):
        source = write(organizations() if frame is None else frame, root / "in" / vintage / "eo.csv")
        return bmfkit.run(source=source, **options)

    return build


@pytest.fixture
def edited_bmfkit(root):
    """Run a script under a copy of the package with these (file, old, new) edits, and give what it prints."""

    def run(script, *edits):
        shutil.rmtree(root / "code", ignore_errors=True)
        shutil.copytree(PACKAGE, root / "code/bmfkit")
        shutil.copytree(FOLDER, root / "code/lookups")
        for file, old, new in edits:
            path = root / "code/bmfkit" / file
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new, 1))
        command = [sys.executable, "-W", "error::UserWarning", "-c", f"import bmfkit\n{script}"]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": "code"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture(scope="session")
def sample_root(tmp_path_factory):
    return bmfkit.run(sample=True, root=tmp_path_factory.mktemp("sample")).root


@pytest.fixture
def sample(sample_root, monkeypatch):
    """Makes the built sample the default workspace. Tests must not change it."""
    monkeypatch.setenv("BMFKIT_ROOT", str(sample_root))
    return sample_root


@pytest.fixture(scope="session")
def jedi_cache(tmp_path_factory):
    """Give each test process its own cache of parsed files, because jedi crashes on a file that another is writing."""
    import jedi  # slow to import

    jedi.settings.cache_directory = str(tmp_path_factory.mktemp("jedi"))


@pytest.fixture
def cli():
    def cli(*arguments, code=0, **options):
        command = [sys.executable, "-m", "bmfkit", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return cli


@pytest.fixture(scope="module")
def moto():
    """Start a mock of S3, and give its address."""
    from moto.server import ThreadedMotoServer  # slow to import

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()
