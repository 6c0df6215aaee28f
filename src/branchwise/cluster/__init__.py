"""The binned grower's passes, run on Dask. Nothing here is imported until a cluster is used."""

from importlib.util import find_spec

from branchwise.errors import BranchwiseError

if not (find_spec("distributed") and find_spec("pandas")):
    raise BranchwiseError(
        "A cluster needs Dask. Install branchwise with its extra, as in: pip install '.[cluster]'"
    )
