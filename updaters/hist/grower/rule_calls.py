"""How the grower calls a split rule, whose kernels `rule_kernels.py` compiles apart from it.

The calls go through addresses in `RULES`, which are 0 without a rule. So a new rule takes a second
or two to compile, and not as long as the whole engine. Each call does a whole scan, with the rule's
functions inlined in its loop.
"""

from typing import Any

from numba import types

from graftboost.core.compute.intrinsics import intrinsic
from graftboost.core.compute.jit import inlined, on_gpu

FAILED = -1


@intrinsic
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a compiled function that returns an int64. If it raises, return FAILED."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, list(arguments)
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        given = [builder.extract_value(values[1], place) for place in range(len(kinds))]
        status, result = convention.call_function(
            builder, builder.inttoptr(values[0], pointer), types.int64, kinds, given
        )
        return builder.select(status.is_error, result.type(FAILED), result)

    return types.int64(types.int64, arguments), generate


def _no_rule(rules: Any, address: int, arguments: tuple[Any, ...]) -> int:
    return 0


@on_gpu(_no_rule)
@inlined
def call_rule(rules: Any, address: int, arguments: tuple[Any, ...]) -> int:
    """Call one of the rule's kernels, and note a failure in `rules`."""
    result: int = _call(address, (rules.rule_state,) + arguments)  # noqa: RUF005
    if result == FAILED:
        rules.rule_failed, result = True, 0
    return result
