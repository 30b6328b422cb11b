CREATE EXTENSION pmbtree;
CREATE TABLESPACE pmem LOCATION '/pmem/space';
CREATE TABLE t (batch int, k bigint, s text);
INSERT INTO t SELECT 0, k, md5(k::text) FROM generate_series(1, 5000) g, hashint8extended(g, 0) k;
CREATE INDEX t_batch ON t USING pmbtree (batch) TABLESPACE pmem;
CREATE UNIQUE INDEX t_k ON t USING pmbtree (k) TABLESPACE pmem;
CREATE INDEX t_s ON t USING pmbtree (s) TABLESPACE pmem;
