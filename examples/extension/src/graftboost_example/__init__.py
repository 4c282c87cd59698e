"""Two losses, a metric, a tree updater and a booster for graftboost."""

GRAFTBOOST_PLUGIN_API = 1
