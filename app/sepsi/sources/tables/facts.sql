-- The facts that a layout fills. Any column may be left out. See docs/reference/tables.md.
CREATE SCHEMA sepsi;
CREATE TABLE sepsi.people (patient TEXT, encounter TEXT, birth_date TEXT, sex TEXT, death TEXT);
CREATE TABLE sepsi.contacts (
    patient TEXT, encounter TEXT, class TEXT, time TEXT, end_time TEXT, part_of TEXT,
    origin TEXT, disposition TEXT
);
CREATE TABLE sepsi.moves (
    patient TEXT, encounter TEXT, ward TEXT, setting TEXT, time TEXT, end_time TEXT
);
CREATE TABLE sepsi.results (
    patient TEXT, encounter TEXT, time TEXT, system TEXT, code TEXT, standard TEXT, name TEXT,
    value TEXT, unit TEXT, text TEXT
);
CREATE TABLE sepsi.events (
    patient TEXT, encounter TEXT, kind TEXT, time TEXT, end_time TEXT, recorded TEXT,
    system TEXT, code TEXT, standard TEXT, name TEXT, status TEXT, route TEXT, result TEXT,
    amount DOUBLE, unit TEXT, rate DOUBLE, rate_unit TEXT
);
CREATE TABLE sepsi.diagnoses (patient TEXT, encounter TEXT, time TEXT, system TEXT, code TEXT);
