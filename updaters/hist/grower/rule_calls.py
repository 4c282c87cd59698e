"""How the grower calls a split rule, whose kernels `rule_kernels.py` compiles apart from it.

The calls go through addresses in `RULES`, which are 0 without a rule. So a new rule takes a second
or two to compile, and not as long as the whole engine. Each call does a whole scan, with the rule's
functions inlined in its loop.
"""

from typing import Any

from graftboost.core.compute.jit import inlined, on_gpu
from graftboost.core.compute.references import FAILED, call_at


def _no_rule(rules: Any, address: int, arguments: tuple[Any, ...]) -> int:
    return 0


@on_gpu(_no_rule)
@inlined
def call_rule(rules: Any, address: int, arguments: tuple[Any, ...]) -> int:
    """Call one of the rule's kernels, and note a failure in `rules`."""
    result: int = call_at(address, (rules.rule_state,) + arguments)  # noqa: RUF005
    if result == FAILED:
        rules.rule_failed, result = True, 0
    return result
