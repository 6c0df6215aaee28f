"""The binned grower's passes, run on Dask. Nothing here is imported until a cluster is used."""

from importlib.util import find_spec

from branchwise.errors import missing_extra

if not (find_spec("distributed") and find_spec("pandas")):
    raise missing_extra("A cluster", "cluster")
