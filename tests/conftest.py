import os
import tempfile
import uuid

import pytest

from tests import services

# Importing Airflow writes to its home, which must not be the user's.
_home = tempfile.TemporaryDirectory(prefix="airflow-")
os.environ["AIRFLOW_HOME"] = _home.name


@pytest.fixture(scope="session", autouse=True)
def _no_shared_store():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("NBPIPELINE_STORE", raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def postgres_url():
    with services.postgres() as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with services.redis() as url:
        yield url


@pytest.fixture(scope="session")
def s3_url():
    """An empty bucket. The environment points S3 clients, and child processes, at its server."""
    import s3fs

    with services.s3() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        bucket = f"test-{uuid.uuid4().hex}"
        s3fs.S3FileSystem().mkdir(bucket)
        yield f"s3://{bucket}"
