"""Moved to placement.py."""

from graftboost.core.contracts.placement import gathered as gathered
from graftboost.core.contracts.placement import is_shardwise as is_shardwise
from graftboost.core.contracts.placement import on_all_rows as on_all_rows
from graftboost.core.contracts.placement import shardwise as shardwise
from graftboost.core.contracts.placement import where_it_can_run as where_it_can_run
