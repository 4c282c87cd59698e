"""Moved to placement.py."""

from graftboost.core.contracts.placement import device_for as device_for
from graftboost.core.contracts.placement import device_ready as device_ready
from graftboost.core.contracts.placement import is_device_ready as is_device_ready
from graftboost.core.contracts.placement import report_host_work as report_host_work
from graftboost.core.contracts.placement import through_host as through_host
