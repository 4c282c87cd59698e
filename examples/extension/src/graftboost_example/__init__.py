"""Two losses, a metric and a booster for graftboost."""

GRAFTBOOST_PLUGIN_API = 1
