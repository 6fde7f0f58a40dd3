"""Work on Dask's schedulers. Importing any module in here imports Dask."""

from ridgewise.extras import require

require("dask", "dask")
require("distributed", "dask")
