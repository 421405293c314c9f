-- Evaluation for SQLite: a wiki. Walks its link graph, counts words, ranks edits and rolls changes back.
.open :memory:
PRAGMA foreign_keys = ON;
CREATE TABLE page(id INTEGER PRIMARY KEY, title TEXT COLLATE NOCASE, body TEXT, properties TEXT);
CREATE TABLE link(source INTEGER REFERENCES page ON DELETE CASCADE, target INTEGER,
                  PRIMARY KEY(source, target)) WITHOUT ROWID;
CREATE TABLE word(text TEXT PRIMARY KEY, uses INTEGER);
CREATE TABLE edit(page INTEGER, author TEXT, time INTEGER, change INTEGER);
CREATE VIEW popularity AS SELECT target AS id, count(*) AS links FROM link GROUP BY target;

WITH RECURSIVE dice(id, roll) AS (
    VALUES(1, 12345) UNION ALL SELECT id + 1, (roll * 1103515245 + 12345) & 0x7fffffff FROM dice WHERE id < 1500)
INSERT INTO page
    SELECT id, char(65 + roll % 26, 97 + roll / 26 % 26) || hex(roll % 997),
           format('w%d w%d the w%d of w%d ', roll % 13, roll % 211, roll % 1009, roll % 47),
           json_object('views', roll % 5000, 'tags', json_array(roll % 5, roll % 11), 'draft', roll % 3 = 0)
    FROM dice;
INSERT OR IGNORE INTO link
    SELECT id, (id * step * 613 + step) % 1500 + 1
    FROM page, (SELECT 1 AS step UNION SELECT 2 UNION SELECT 5 UNION SELECT 9);
INSERT INTO edit
    SELECT source, 'user' || (source * target % 83), 1600000000 + source * 9973 + target, target % 200 - 90
    FROM link WHERE (source + target) % 3;
CREATE INDEX page_by_title ON page(title);
CREATE INDEX large_edit ON edit(author, abs(change)) WHERE change <> 0;
ANALYZE;

WITH RECURSIVE split(text, rest) AS (
    SELECT NULL, body FROM page UNION ALL
    SELECT substr(rest, 1, instr(rest, ' ') - 1), substr(rest, instr(rest, ' ') + 1) FROM split WHERE rest <> '')
INSERT INTO word SELECT text, 1 FROM split WHERE text NOT NULL ON CONFLICT DO UPDATE SET uses = uses + 1;
SELECT group_concat(text) FROM (SELECT text FROM word ORDER BY uses DESC, text LIMIT 8);

WITH RECURSIVE reached(id, distance) AS (
    VALUES(1, 0) UNION SELECT target, distance + 1 FROM reached JOIN link ON source = id WHERE distance < 7)
SELECT count(*), sum(nearest) FROM (SELECT min(distance) AS nearest FROM reached GROUP BY id);
SELECT count(*) FROM link a JOIN link b ON b.source = a.target JOIN link c
    ON c.source = b.target AND c.target = a.source;
SELECT max(running), sum(place) FROM (
    SELECT sum(change) OVER history AS running, rank() OVER history AS place
    FROM edit WINDOW history AS (PARTITION BY author ORDER BY time));
SELECT tag.value, sum(links), max(properties ->> 'views')
    FROM page JOIN popularity USING(id), json_each(properties, '$.tags') AS tag GROUP BY 1 LIMIT 3;
SELECT strftime('%w', time, 'unixepoch'), count(*) FROM edit GROUP BY 1 LIMIT 2;
SELECT count(*) FROM (SELECT source FROM link WHERE target < 700 EXCEPT
                      SELECT id FROM page WHERE title GLOB '[A-M]*3');

SAVEPOINT cleaning;
DELETE FROM page WHERE json_extract(properties, '$.draft');
UPDATE page SET body = trim(body) || lower(title), title = title || '!';
SELECT count(*), (SELECT sum(length(body)) FROM page) FROM link;
ROLLBACK TO cleaning;
RELEASE cleaning;
PRAGMA integrity_check;
