"""Which queries a crash test may take for plain reads, and which tables they touch."""

import pytest

from retrylab.worker.crash_effects import effect_of_sql

# The query, whether it only reads, and its tables.
QUERIES = [
    ('SELECT "a"."id" FROM "a" ORDER BY "a"."x" ASC, "a"."y" DESC', True, "a"),
    ("select count(*) from s.a join b on (a.x = b.x) where x in (select x from c)", True, "a b c"),
    ('SAVEPOINT "s1"', True, ""),
    ("SELECT * FROM a FOR UPDATE", False, "a"),
    ("SELECT * FROM a LOCK IN SHARE MODE", False, "a"),
    ("SELECT * INTO b FROM a", False, "b a"),
    ("SELECT * FROM a x, b", False, "a"),
    ("SELECT bill(id) FROM a", False, "a"),
    ("SELECT 1 FROM a; DELETE FROM b", False, "a b"),
    ("WITH gone AS (DELETE FROM a RETURNING id) SELECT 1", False, "a"),
    ("UPDATE `a` SET x = 1", False, "a"),
    ("SELECT pg_advisory_xact_lock(1)", False, ""),
    ("SELECT nextval('bills')", False, "*"),
    ("CALL bill()", False, "*"),
    (b"SELECT 1", False, "*"),
]


@pytest.mark.parametrize(("sql", "only_reads", "tables"), QUERIES)
def test_only_a_plain_select_is_a_read(sql, only_reads, tables):
    effect = effect_of_sql(sql)
    assert effect.only_reads == only_reads
    assert [name.removeprefix("table ") for name in effect.touches] == tables.split()
