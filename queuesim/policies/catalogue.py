"""Every built-in rule, by its hook and its name."""

from functools import cache

from queuesim.policies import (  # noqa: F401  (each records its rules as it is imported)
    dispatch_index,
    dispatchers,
    index_rule,
    lookup_rules,
    network_rules,
    scalers,
    schedulers,
)
from queuesim.policies.built_in import RECORDS, BuiltIn
from queuesim.policies.hooks import SCHEDULER, Hook


@cache
def built_ins(hook: Hook = SCHEDULER) -> dict[str, BuiltIn]:
    # Compiling gives a function another qualified name, but leaves its own.
    return {f.__name__: record for f, record in RECORDS.items() if record.hook == hook}
