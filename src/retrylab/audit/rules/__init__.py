"""The rules, one to a file."""

from . import (
    autoretry_defeated,
    dead_handler,
    double_retry,
    get_in_task,
    ignored_setting,
    mark_before_work,
    positional_argument,
    swallowed_retry,
    unknown_keyword,
    wrong_type,
)

RULES = (
    swallowed_retry.RULE,
    double_retry.RULE,
    positional_argument.RULE,
    unknown_keyword.RULE,
    autoretry_defeated.RULE,
    mark_before_work.RULE,
    get_in_task.RULE,
    dead_handler.RULE,
    ignored_setting.RULE,
    wrong_type.RULE,
)

UNUSED_IGNORE = "unused-ignore"
RULE_NAMES = (*(rule.name for rule in RULES), UNUSED_IGNORE)
