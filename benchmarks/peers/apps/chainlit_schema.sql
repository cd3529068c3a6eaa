-- The columns that Chainlit's SQLAlchemy data layer reads and writes, keyed as in its manual, in SQLite's types.
-- The write-ahead log is in Chainlit's favour: the other products turn it on themselves.
PRAGMA journal_mode = WAL;

CREATE TABLE users (id TEXT PRIMARY KEY, identifier TEXT NOT NULL UNIQUE, metadata TEXT NOT NULL, createdAt TEXT);

CREATE TABLE threads (
    id TEXT PRIMARY KEY, userId TEXT REFERENCES users,
    userIdentifier TEXT, name TEXT, tags TEXT, metadata TEXT, createdAt TEXT
);

CREATE TABLE steps (
    id TEXT PRIMARY KEY, threadId TEXT NOT NULL REFERENCES threads, parentId TEXT,
    name TEXT NOT NULL, type TEXT NOT NULL, input TEXT, output TEXT,
    createdAt TEXT, start TEXT, "end" TEXT,
    streaming BOOLEAN NOT NULL, waitForAnswer BOOLEAN, isError BOOLEAN, defaultOpen BOOLEAN, autoCollapse BOOLEAN,
    metadata TEXT, generation TEXT, tags TEXT, command TEXT, modes TEXT, showInput TEXT, language TEXT, indent INT
);

CREATE TABLE elements (
    id TEXT PRIMARY KEY, threadId TEXT REFERENCES threads, forId TEXT,
    name TEXT NOT NULL, type TEXT, mime TEXT, url TEXT, chainlitKey TEXT, objectKey TEXT,
    display TEXT, size TEXT, page INT, language TEXT, props TEXT
);

CREATE TABLE feedbacks (
    id TEXT PRIMARY KEY, threadId TEXT NOT NULL REFERENCES threads, forId TEXT NOT NULL,
    value INT NOT NULL, comment TEXT
);
