# Metrics of pmbtree for postgres_exporter: pass this file to --extend.query-path.
# The role needs pg_monitor, and the extension's schema in its search_path.
# No query loads an index, reads a leaf or waits for a lock on a table.

pmbtree_index:
  query: |
    SELECT current_database() AS datname, schemaname, s.relname, indexrelname,
           damage_reports AS damage_reports_total,
           checksum_failures AS checksum_failures_total,
           loaded::int AS loaded,
           relpages * current_setting('block_size')::bigint AS size_bytes,
           shared_bytes, buffered_entries, log_bytes,
           extract(epoch FROM log_age)::float8 AS log_age_seconds,
           leaf_reads AS leaf_reads_total,
           leaf_splits AS leaf_splits_total,
           retired_versions AS retired_versions_total,
           pages_written AS pages_written_total
    FROM pg_stat_pmbtree s JOIN pg_class ON oid = indexrelid
  metrics:
    - datname: {usage: LABEL, description: Database}
    - schemaname: {usage: LABEL, description: Schema}
    - relname: {usage: LABEL, description: Table}
    - indexrelname: {usage: LABEL, description: Index}
    - damage_reports_total: {usage: COUNTER, description: Times that the index was found corrupted}
    - checksum_failures_total: {usage: COUNTER, description: Times that a page of it failed verification}
    - loaded: {usage: GAUGE, description: Whether it has a tree in shared memory}
    - size_bytes: {usage: GAUGE, description: Its size at the last build or VACUUM or ANALYZE}
    - shared_bytes: {usage: GAUGE, description: Shared memory that it takes}
    - buffered_entries: {usage: GAUGE, description: Entries that wait for their leaves}
    - log_bytes: {usage: GAUGE, description: Size of its live log}
    - log_age_seconds: {usage: GAUGE, description: Age of its oldest live log page}
    - leaf_reads_total: {usage: COUNTER, description: Leaves read}
    - leaf_splits_total: {usage: COUNTER, description: Leaves split}
    - retired_versions_total: {usage: COUNTER, description: Versions of its log retired}
    - pages_written_total: {usage: COUNTER, description: Pages of its pool written}

pmbtree_server:
  master: true
  query: |
    SELECT pmbtree_shared_bytes() AS shared_bytes,
           pg_size_bytes(current_setting('pmbtree.max_memory')) AS max_memory_bytes,
           (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pmbtree worker') AS workers
  metrics:
    - shared_bytes: {usage: GAUGE, description: Shared memory that all indexes take}
    - max_memory_bytes: {usage: GAUGE, description: The limit on that}
    - workers: {usage: GAUGE, description: Running pmbtree workers}
