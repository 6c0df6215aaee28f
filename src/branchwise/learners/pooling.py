"""Telling the user when a learner that merges levels has too many to merge one by one."""

from branchwise.data.dataset import Dataset
from branchwise.errors import notice
from branchwise.growth.groups import MOST_GROUPS


def notice_pooled_levels(dataset: Dataset) -> None:
    for column in dataset.schema.columns:
        if column.is_nominal and len(column.labels) > MOST_GROUPS:
            notice(
                f"Column {column.name!r} has {len(column.labels):,} levels. At each node they are"
                f" first pooled by their outcomes, into at most {MOST_GROUPS}."
            )
