//! The SQL. Every time in it is the database's own, so the machines' clocks need not agree.

use crate::records::journal::store::Filter;

pub(super) const HAS_TABLES: &str = "SELECT WHERE to_regclass('loopwright_format') IS NOT NULL";
pub(super) const FORMAT: &str = "SELECT max(version) FROM loopwright_format HAVING count(*) > 0";

/// One transaction. The lock is for replicas that start together.
pub(super) fn tables() -> String {
    let format = crate::records::journal::FORMAT;
    format!(
        r#"SELECT pg_advisory_xact_lock(1280266064);
        CREATE TABLE IF NOT EXISTS loopwright_events (id bigserial PRIMARY KEY, parent bigint, body text NOT NULL);
        CREATE TABLE IF NOT EXISTS loopwright_runs (
            id        text COLLATE "C" PRIMARY KEY,
            family    text NOT NULL,
            parent    text,
            head      bigint NOT NULL,
            workspace text NOT NULL,
            title     text NOT NULL,
            status    text,
            waiting   boolean NOT NULL,
            steps     bigint NOT NULL,
            tokens    bigint NOT NULL,
            cost_usd  double precision,
            updated   bigint NOT NULL
        );
        CREATE INDEX IF NOT EXISTS loopwright_runs_by_family ON loopwright_runs (family);
        CREATE INDEX IF NOT EXISTS loopwright_runs_by_parent ON loopwright_runs (parent, updated);
        CREATE INDEX IF NOT EXISTS loopwright_runs_unsettled ON loopwright_runs (updated) WHERE waiting OR status IS NULL;
        CREATE TABLE IF NOT EXISTS loopwright_branches (
            run text, number bigserial, head bigint NOT NULL, left_for bigint, PRIMARY KEY (run, number)
        );
        CREATE TABLE IF NOT EXISTS loopwright_mail (
            run text, key text, id bigserial, body text NOT NULL, PRIMARY KEY (run, key)
        );
        CREATE TABLE IF NOT EXISTS loopwright_holders (
            id text PRIMARY KEY, seen timestamptz NOT NULL, lease_time interval NOT NULL
        );
        CREATE TABLE IF NOT EXISTS loopwright_leases (
            run text COLLATE "C" PRIMARY KEY, holder text NOT NULL, token bigint NOT NULL, writes bigint NOT NULL
        );
        CREATE TABLE IF NOT EXISTS loopwright_format (version integer PRIMARY KEY);
        INSERT INTO loopwright_format VALUES ({format}) ON CONFLICT DO NOTHING;"#
    )
}

/// Whether the holder of `lease` is alive. After a restart of the database, each gets the time to say so.
const IS_LIVE: &str = "EXISTS (
    SELECT FROM loopwright_holders holder
    WHERE holder.id = lease.holder AND greatest(seen, pg_postmaster_start_time()) + lease_time > clock_timestamp())";

/// Holder, lease time in seconds, the latest token, and those in use. It also ends the leases that were let go while
/// the database was away.
pub(super) const HEARTBEAT: &str = "
    WITH ended AS (
        DELETE FROM loopwright_leases WHERE run IN (
            SELECT run FROM loopwright_leases
            WHERE holder = $1 AND token <= $3 AND token NOT IN (SELECT unnest($4)) FOR UPDATE SKIP LOCKED)
    ), buried AS (
        DELETE FROM loopwright_holders WHERE id IN (
            SELECT id FROM loopwright_holders
            WHERE id != $1 AND seen + lease_time < now() - interval '1 day' FOR UPDATE SKIP LOCKED)
    )
    INSERT INTO loopwright_holders VALUES ($1, clock_timestamp(), make_interval(secs => $2))
    ON CONFLICT (id) DO UPDATE SET seen = excluded.seen";

/// Run, holder, token. A second try finds its own first.
pub(super) fn take_lease() -> String {
    format!(
        "INSERT INTO loopwright_leases AS lease VALUES ($1, $2, $3, 0)
         ON CONFLICT (run) DO UPDATE SET holder = $2, token = $3, writes = 0
         WHERE (lease.holder, lease.token) = ($2, $3) OR NOT {IS_LIVE}
         RETURNING true"
    )
}

pub(super) fn is_leased() -> String {
    format!("SELECT FROM loopwright_leases lease WHERE run = $1 AND {IS_LIVE}")
}

/// Run, holder, token. Its row says whether the lease is good for a third of the lease time more.
pub(super) const IS_HELD: &str = "
    SELECT seen + lease_time * 2 / 3 > clock_timestamp()
    FROM loopwright_leases JOIN loopwright_holders ON id = holder WHERE (run, holder, token) = ($1, $2, $3)";

pub(super) const RELEASE: &str = "DELETE FROM loopwright_leases WHERE (run, holder, token) = ($1, $2, $3)";

/// All of it hangs on `held`, which is the fence: the lease is still this one, and has not done this write yet.
pub(super) const WRITE: &str = "
    WITH held AS (
        UPDATE loopwright_leases SET writes = $4 WHERE (run, holder, token, writes) = ($1, $2, $3, $4 - 1) RETURNING run
    ), new AS MATERIALIZED (
        SELECT nextval('loopwright_events_id_seq') AS id, body
        FROM held, unnest($6) WITH ORDINALITY AS given (body, place) ORDER BY place
    ), added AS (
        INSERT INTO loopwright_events SELECT id, coalesce(lag(id) OVER (ORDER BY id), $5), body FROM new
    ), top AS (
        SELECT coalesce((SELECT max(id) FROM new), $5) AS head FROM held
    ), branched AS (
        INSERT INTO loopwright_branches (run, head, left_for)
        SELECT $1, $7, (SELECT max(id) FROM new) FROM held WHERE $7 IS NOT NULL
    ), read AS (
        DELETE FROM loopwright_mail mail USING held WHERE mail.run = $1 AND id = ANY ($8)
    )
    INSERT INTO loopwright_runs SELECT $1, $9, $10, head, $11, $12, $13, $14, $15, $16, $17, $18 FROM top
    ON CONFLICT (id) DO UPDATE SET (head, workspace, title, status, waiting, steps, tokens, cost_usd, updated) =
        (excluded.head, $11, $12, $13, $14, $15, $16, $17, $18)
    RETURNING head";

/// For a write whose first try went through, and whose reply was lost.
pub(super) const WRITTEN: &str = "
    SELECT head FROM loopwright_leases JOIN loopwright_runs ON id = run
    WHERE (run, holder, token, writes) = ($1, $2, $3, $4)";

pub(super) fn runs(filter: &Filter) -> String {
    let condition = match filter {
        Filter::Id(_) => "id = $1".to_owned(),
        Filter::Parent(_) => "parent = $1 ORDER BY id".to_owned(),
        Filter::Family(_) => "family = $1 ORDER BY id".to_owned(),
        Filter::Search(..) => "parent IS NULL AND strpos(lower(concat_ws(' ', id COLLATE \"default\", title, workspace, status)), lower($1)) > 0
            ORDER BY updated DESC, head DESC LIMIT $2 OFFSET $3"
            .to_owned(),
        Filter::Waiting => "parent IS NULL AND waiting ORDER BY updated".to_owned(),
        Filter::Abandoned => format!(
            "parent IS NULL AND status IS NULL AND title != ''
             AND NOT EXISTS (SELECT FROM loopwright_leases lease WHERE run = runs.id AND {IS_LIVE}) ORDER BY updated"
        ),
    };
    format!("SELECT * FROM loopwright_runs runs WHERE {condition}")
}

/// The `LIMIT` makes each step one look-up by key, whatever the planner believes of a young table.
pub(super) const EVENTS: &str = "
    WITH RECURSIVE chain AS (
        SELECT *, 1::bigint AS place FROM loopwright_events WHERE id = $1
        UNION ALL
        SELECT earlier.*, place + 1
        FROM chain, LATERAL (SELECT * FROM loopwright_events WHERE id = chain.parent LIMIT 1) earlier WHERE place < $2
    )
    SELECT id, parent, body FROM chain ORDER BY place";

pub(super) const BRANCHES: &str = "SELECT head, left_for FROM loopwright_branches WHERE run = $1 ORDER BY number";

pub(super) const REMOVE: &str = "
    WITH runs AS (DELETE FROM loopwright_runs WHERE id = ANY ($1)),
        branches AS (DELETE FROM loopwright_branches WHERE run = ANY ($1)),
        mail AS (DELETE FROM loopwright_mail WHERE run = ANY ($1))
    DELETE FROM loopwright_events WHERE id = ANY ($2)";

pub(super) const POST: &str = "INSERT INTO loopwright_mail (run, body, key) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
pub(super) const MAIL: &str = "SELECT id, run, body FROM loopwright_mail WHERE $1 IS NULL OR run = $1 ORDER BY id";
