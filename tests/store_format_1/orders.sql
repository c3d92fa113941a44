BEGIN TRANSACTION;
CREATE TABLE accounts (
    account TEXT PRIMARY KEY, newest_day INTEGER NOT NULL, serial INTEGER NOT NULL, scored_serial INTEGER,
    scored_at REAL, as_of INTEGER, settings TEXT, model TEXT, until_refit INTEGER
);
INSERT INTO "accounts" VALUES('default',20822,35,34,1.79908121401778101924e+09,20634,'0.1.0{"decimal_mark":null,"sheet":null,"encoding":null,"date_order":null,"date_format":null,"time_zone":"UTC","engine":"duckdb","spark_folder":null,"columns":{},"as_of":null,"horizon_days":null,"statuses":{},"leave_out":{},"categories":{},"product_separator":null,"pairs":null,"repeat":{"orders":2,"months":2,"fluctuation":20.0},"definitions":[{"orders":2,"months":2,"fluctuation":15.0},{"orders":2,"months":2,"fluctuation":20.0},{"orders":3,"months":2,"fluctuation":15.0},{"orders":3,"months":2,"fluctuation":20.0},{"orders":3,"months":3,"fluctuation":15.0},{"orders":3,"months":3,"fluctuation":20.0}],"bands":{"moderate":0.5,"high":0.7,"lost":0.95},"remind_days_before":3,"contact":{"bands":["moderate","high"],"within_days":7},"backtests":3,"fixed_delay_days":null,"campaign_test":{"baseline":null,"lift":0.15,"significance":0.05,"power":0.8}}{"to":"file","folder":"alerts","threshold":0.5,"backlog":"send","cooldown_days":30,"holdout":0.0}','{"as_of": 20634, "horizon_days": 14, "cycle_days": 7, "for_good_days": 548, "log_gap": 1.9894530455864126, "log_units": 0.6931471805599453, "log_gaps": {}, "process": [-0.019452109834483505, 0.29717097445650736, 1.9337581683542624, 2.362532115749746, -0.0037941434076046187, -0.40143336329883766, 2.183985533599471, 0.5145708852479928, 0.28731845481842594, 1.9177585109334636, 1.4163332546848233, -6.20984714063751, -0.11697689540888538, -1.7694002307202839], "correction": [[-2.18616005772279, 7.127397052170565, -0.00941378346025434, 0.001458489110718707], [0.0, 1.7917594909667969, 0.03370747517518261, 0.016976926577532202], [0.0, 1.0, -0.03356656307811621, -0.02697783228475025], [1.3862943611198906, 2.2512917986064953, 0.04081723646203463, 0.03642785621538992], [0.0, 0.28768207245178085, -0.03927550558846886, 0.0018583449845025986], [-0.0873455191894923, 1.1675473755637007, -0.03927883446854269, -0.0008142721950596692], [0.0, 1.1641791043386054, -0.026402496558216478, 0.0014952028611487963], [-7.127397052170565, 0.44982594351543354, 0.0, -0.00011457405469444032], [0.0, 2.961513865634126, 0.0, 0.0035115339366740407], [-1.0775588794702773, 2.917770732084279, 0.0, 0.004237596259226484], [-0.959775843813894, 2.917770732084279, 0.0, 0.005315889321347013], [0.0, 1.0, 0.0, 0.008800378042492861], [-0.3414808598413911, 0.32273013599275885, 0.0, 0.010925266476145404], [0.0, 0.9999998971680774, 0.0, 0.001571251569808517], [0.0, 0.0, -0.07962467517093039, -0.14731355602807383]], "cut_offs": [20493, 20511, 20529, 20547, 20565, 20583, 20601, 20620]}',1);
CREATE TABLE alert_folders (path TEXT PRIMARY KEY);
INSERT INTO "alert_folders" VALUES('../alerts');
CREATE TABLE alerts (
    id TEXT PRIMARY KEY, customer TEXT NOT NULL, day INTEGER NOT NULL, event TEXT NOT NULL, state TEXT NOT NULL
);
INSERT INTO "alerts" VALUES('72e15e6a11dd27ded242d3ed7cf2a1da','f3621166279fd02470da7d13a7cbcd14',20634,'{"threshold": 0.5, "as_of": "2026-06-30", "risk": 1.0, "horizon_days": 14, "stopped": 1.0, "band": "lost", "next_order": null, "remind_on": null, "revenue_at_risk": 17.0, "reason": "usually every 7 days, now 148", "orders": 6, "last_order": "2026-02-02", "paper_formula": 1.0}','sent');
INSERT INTO "alerts" VALUES('56e0e846896a39885c2f050b5a664e74','8c8a5a101f0754d5f4bb4875f05c5b6f',20634,'{"threshold": 0.5, "as_of": "2026-06-30", "risk": 1.0, "horizon_days": 14, "stopped": 1.0, "band": "lost", "next_order": null, "remind_on": null, "revenue_at_risk": 17.0, "reason": "usually every 7 days, now 146", "orders": 6, "last_order": "2026-02-04", "paper_formula": 1.0}','waiting');
CREATE TABLE counts (name TEXT PRIMARY KEY, count INTEGER NOT NULL);
CREATE TABLE customers (
    customer TEXT PRIMARY KEY, account TEXT NOT NULL, consent INTEGER, consent_at REAL
) WITHOUT ROWID;
INSERT INTO "customers" VALUES('4e6082ff86f03cbafa869b9115b08274','default',NULL,NULL);
INSERT INTO "customers" VALUES('8c8a5a101f0754d5f4bb4875f05c5b6f','default',NULL,NULL);
INSERT INTO "customers" VALUES('adbc2cd9aa032675069201e0ab5e7aeb','default',0,NULL);
INSERT INTO "customers" VALUES('df2f6a7f117e6b2d2758dcbe6b9c321a','default',1,1782777600.0);
INSERT INTO "customers" VALUES('f3621166279fd02470da7d13a7cbcd14','default',NULL,NULL);
INSERT INTO "customers" VALUES('fdccf7dda152e802000c47ac66f95b0d','default',0,1770163199.0);
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
INSERT INTO "facts" VALUES('store','468b7a2489d8d7dc');
INSERT INTO "facts" VALUES('key','67fb7b6883ebe4f7c5ddefca4e744fc5c0dc2382d49250e60d83dcf67ac05e8a');
INSERT INTO "facts" VALUES('time_zone','UTC');
CREATE TABLE orders (
    serial INTEGER PRIMARY KEY, customer TEXT NOT NULL, code TEXT NOT NULL, state INTEGER NOT NULL,
    revision INTEGER NOT NULL, day INTEGER NOT NULL, at REAL NOT NULL, lines TEXT NOT NULL, UNIQUE (customer, code)
);
INSERT INTO "orders" VALUES(1,'df2f6a7f117e6b2d2758dcbe6b9c321a','ab50b73f1773eaad',1,0,20599,1779753600.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(2,'df2f6a7f117e6b2d2758dcbe6b9c321a','22aee3c0c8a7447a',1,0,20606,1780358400.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(3,'df2f6a7f117e6b2d2758dcbe6b9c321a','e75c43ae3d9ff6a0',1,0,20613,1780963200.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(4,'df2f6a7f117e6b2d2758dcbe6b9c321a','670c8d8ad7817e9c',1,0,20620,1781568000.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(5,'df2f6a7f117e6b2d2758dcbe6b9c321a','928e044a5489570a',1,0,20627,1782172800.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(6,'df2f6a7f117e6b2d2758dcbe6b9c321a','6d2b95dc42c24c3e',1,0,20634,1782777600.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(7,'f3621166279fd02470da7d13a7cbcd14','42af536853407a53',1,0,20451,1766966400.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(8,'f3621166279fd02470da7d13a7cbcd14','2b6e360dba1b7f70',1,0,20458,1767571200.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(9,'f3621166279fd02470da7d13a7cbcd14','bdefe792577fee89',1,0,20465,1768176000.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(10,'f3621166279fd02470da7d13a7cbcd14','fd44561963dea947',1,0,20472,1768780800.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(11,'f3621166279fd02470da7d13a7cbcd14','59e8469f377b960e',1,0,20479,1769385600.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(12,'f3621166279fd02470da7d13a7cbcd14','ee60f679bd25b7af',1,0,20486,1769990400.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(13,'fdccf7dda152e802000c47ac66f95b0d','24c337f9d29d9653',1,0,20452,1767052800.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(14,'fdccf7dda152e802000c47ac66f95b0d','11f8d6b3ccf43dc2',1,0,20459,1767657600.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(15,'fdccf7dda152e802000c47ac66f95b0d','4465de426216b754',1,0,20466,1768262400.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(16,'fdccf7dda152e802000c47ac66f95b0d','83981f4d0b7a2eee',1,0,20473,1768867200.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(17,'fdccf7dda152e802000c47ac66f95b0d','bd95d579de35c70a',1,0,20480,1769472000.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(18,'fdccf7dda152e802000c47ac66f95b0d','a40ffe63238877d9',1,0,20487,1770076800.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(19,'4e6082ff86f03cbafa869b9115b08274','57b74a0345cd102f',1,0,20597,1779580800.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(20,'4e6082ff86f03cbafa869b9115b08274','161cca4e3bb9528a',1,0,20604,1780185600.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(21,'4e6082ff86f03cbafa869b9115b08274','9770df0225090568',1,0,20611,1780790400.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(22,'4e6082ff86f03cbafa869b9115b08274','6fbca68bdcb0ce83',1,0,20618,1781395200.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(23,'4e6082ff86f03cbafa869b9115b08274','b3559ce47a510611',1,0,20625,1782000000.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(24,'4e6082ff86f03cbafa869b9115b08274','e7325b8441fb2e10',1,0,20632,1782604800.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(26,'4e6082ff86f03cbafa869b9115b08274','be6a8023508cfadd',2,0,20454,1767225600.0,'[]');
INSERT INTO "orders" VALUES(27,'4e6082ff86f03cbafa869b9115b08274','de62384d06c85d3e',0,0,20454,1767225600.0,'[]');
INSERT INTO "orders" VALUES(28,'4e6082ff86f03cbafa869b9115b08274','1a7a10f57da1d3d8',1,2,20574,1777593600.0,'[["",1.0,3.0]]');
INSERT INTO "orders" VALUES(29,'8c8a5a101f0754d5f4bb4875f05c5b6f','40452fa0d2a94a0b',1,0,20453,1767139200.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(30,'8c8a5a101f0754d5f4bb4875f05c5b6f','329f2990c6b3f18e',1,0,20460,1767744000.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(31,'8c8a5a101f0754d5f4bb4875f05c5b6f','be311bb21ac144e1',1,0,20467,1768348800.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(32,'8c8a5a101f0754d5f4bb4875f05c5b6f','e263b2c42fd205a2',1,0,20474,1768953600.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(33,'8c8a5a101f0754d5f4bb4875f05c5b6f','68100a2a926fa571',1,0,20481,1769558400.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(34,'8c8a5a101f0754d5f4bb4875f05c5b6f','ec4df8c9c6f78f43',1,0,20488,1770163200.0,'[["tea",2.0,8.5]]');
INSERT INTO "orders" VALUES(35,'adbc2cd9aa032675069201e0ab5e7aeb','eb60d4b3533b5dee',1,0,20822,1.79908121427630400654e+09,'[["",1.0,null]]');
CREATE TABLE scores (customer TEXT, as_of, risk, horizon_days, stopped, band, next_order, remind_on, revenue_at_risk, reason, orders, last_order, paper_formula, PRIMARY KEY (customer, as_of)) WITHOUT ROWID;
INSERT INTO "scores" VALUES('4e6082ff86f03cbafa869b9115b08274','2026-06-30',0.082811,14,0.082811,'low','2026-07-05','2026-07-02',0.96,'usually every 10 days, now 2',7,'2026-06-28',0.0);
INSERT INTO "scores" VALUES('8c8a5a101f0754d5f4bb4875f05c5b6f','2026-06-30',1.0,14,1.0,'lost',NULL,NULL,17.0,'usually every 7 days, now 146',6,'2026-02-04',1.0);
INSERT INTO "scores" VALUES('df2f6a7f117e6b2d2758dcbe6b9c321a','2026-06-30',0.092089,14,0.092089,'low','2026-07-07','2026-07-04',1.57,'usually every 7 days, now 0',6,'2026-06-30',0.0);
INSERT INTO "scores" VALUES('f3621166279fd02470da7d13a7cbcd14','2026-06-30',1.0,14,1.0,'lost',NULL,NULL,17.0,'usually every 7 days, now 148',6,'2026-02-02',1.0);
INSERT INTO "scores" VALUES('fdccf7dda152e802000c47ac66f95b0d','2026-06-30',1.0,14,1.0,'lost',NULL,NULL,17.0,'usually every 7 days, now 147',6,'2026-02-03',1.0);
CREATE INDEX alerted ON alerts (customer, day);
CREATE INDEX outbox ON alerts (state) WHERE state = 'waiting';
CREATE VIEW purchases AS SELECT * FROM orders WHERE state = 1;
COMMIT;
PRAGMA user_version = 1;
