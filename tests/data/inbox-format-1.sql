-- An inbox in format 1. Every later release must open it whole: never edit this file.
PRAGMA application_id = 1282102386;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        app TEXT NOT NULL,
        key TEXT NOT NULL,
        type TEXT NOT NULL,
        state TEXT NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0,
        starts INTEGER NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '',
        changed REAL NOT NULL,
        UNIQUE (app, key));
INSERT INTO "events" VALUES(1,'cli_a','done','t','done',0,0,'',1760000000.0);
INSERT INTO "events" VALUES(2,'cli_a','pending','t','pending',0,1,'',1760000000.0);
INSERT INTO "events" VALUES(3,'cli_a','dead','t','dead',5,0,'KeyError: 1',1760000000.0);
CREATE TABLE payloads (seq INTEGER PRIMARY KEY, payload BLOB NOT NULL);
INSERT INTO "payloads" VALUES(2,X'7B22686561646572223A207B226576656E745F6964223A202270656E64696E67222C20226576656E745F74797065223A202274227D7D');
INSERT INTO "payloads" VALUES(3,X'7B22686561646572223A207B226576656E745F6964223A202264656164222C20226576656E745F74797065223A202274227D7D');
CREATE INDEX events_by_state ON events (app, state, changed);
CREATE TRIGGER drop_payload AFTER UPDATE OF state ON events WHEN new.state = 'done'
        BEGIN DELETE FROM payloads WHERE seq = new.seq; END;
COMMIT;
