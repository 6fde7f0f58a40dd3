import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def start_cluster():
    """Starts clusters of single-thread worker processes on loopback."""

    def start(workers):
        # A worker tries to reach a dead one for this long before Dask recomputes what that one held.
        with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
            return LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=50,
                # Without a dashboard the scheduler still serves its health page, by default on a fixed port.
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            )

    return start


@pytest.fixture(scope="package")
def shared_client(start_cluster):
    with start_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    # Not through Dask's configuration: that is pickled to restart a worker, and a client cannot be.
    with shared_client.as_current():
        yield shared_client


@pytest.fixture(params=["one machine", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
