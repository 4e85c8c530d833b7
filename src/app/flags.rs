//! The flags of `serve`. Other commands reuse the rows that they share with it.

use super::options::{Flag, flag};

pub const LISTEN: Flag =
    flag("listen", "ADDR", "127.0.0.1:8080", "The port for exchanges: bids, notices and health checks");
pub const PRIVATE: Flag =
    flag("private", "ADDR", "127.0.0.1:8081", "The port for operators: functions, metrics and the status page");
pub const RPC: Flag = flag("rpc", "ADDR", "127.0.0.1:2104", "The port for functions over RPC");
pub const DATA: Flag =
    flag("data", "DIR", "bidloop-data", "Holds the SQLite database, the signing secret and the private Redis's files");
pub const REDIS: Flag = flag(
    "redis",
    "URL",
    "",
    "A `redis://`, `rediss://`, `unix://` or `redis+sentinel://` URL; without one, `serve` runs a private Redis",
);
pub const REDIS_PASSWORD: Flag = flag("redis-password", "TEXT", "", "Redis's password, to keep it out of the URL");
pub const TLS_CA: Flag =
    flag("tls-ca", "FILE", "", "Authorities in PEM to trust beside the system's, for Redis and PostgreSQL");
pub const DATABASE: Flag = flag(
    "database",
    "URL",
    "",
    "A `postgres://` URL for the ledger and for rows, which several instances need; without one they stay in SQLite",
);
pub const PRIVATE_TOKEN: Flag =
    flag("private-token", "TEXT", "", "The bearer token of the private port; required if that is not on loopback");

#[rustfmt::skip]
pub const SERVE: &[Flag] = &[
    LISTEN,
    PRIVATE,
    RPC,
    flag("campaigns", "FILE", "campaigns.json", "The campaign file; the default may be absent"),
    flag("functions", "DIR", "functions", "Lua functions, as `<namespace>/<function>.lua`; the default may be absent"),
    DATA,
    REDIS,
    REDIS_PASSWORD,
    DATABASE,
    TLS_CA,
    flag("tls-cert", "FILE", "", "A certificate and its chain in PEM, with which `--listen` speaks TLS; SIGHUP reads it again"),
    flag("tls-key", "FILE", "", "The private key of `--tls-cert`, in PEM"),
    flag("public-url", "URL", "", "The base of notice URLs, if exchanges do not reach `--listen` directly"),

    flag("bid-key", "NAME=KEY", "", "An exchange's name and key, once for each; required if `--listen` or `--public-url` is not on loopback"),
    flag("convert-key", "KEY", "", "The key that advertisers report conversions with; may be given several times. Without one, `/convert` is closed"),
    flag("price-key", "NAME=ENCRYPTION:INTEGRITY", "", "The two keys, in Base64, of an exchange that encrypts its prices"),
    PRIVATE_TOKEN,
    flag("rpc-allow", "CIDR", "", "Networks that may connect to `--rpc`, with commas between; required if that is not on loopback"),
    flag("secret", "TEXT", "", "Signs notice URLs; without it, one is generated into the data folder"),

    flag("notice-window", "SECONDS", "300", "How long a bid's money waits for its notices, unless the request needs longer"),
    flag("charge-on", "win|bill", "win", "`win` charges on a win or a bill; `bill` is for exchanges known to send bills"),
    flag("store-losses", "", "", "Keeps each loss notice in the ledger; without it, losses are only counted"),
    flag("tmax-margin", "MS", "20", "The part of a request's `tmax` that is left for the network"),
    flag("default-tmax", "MS", "120", "The `tmax` of a request that states none"),

    flag("rpc-order", "parallel|serial", "parallel", "Whether one connection's calls run together or one after another"),
    flag("rpc-advertise", "ADDR", "", "The address announced for discovery, if callers do not reach `--rpc` directly"),

    flag("batch-rows", "COUNT", "10000", "A batch leaves once it has this many rows; one call is never split"),
    flag("batch-delay", "MS", "0", "How long a row may wait for company; batches grow with load even at 0"),
    flag("journal-limit", "MIB", "1024", "How much may wait for PostgreSQL before new rows are refused"),
    flag("retention", "DAYS", "", "Deletes SQLite's rows at this age, while budgets keep their sums; without it, none is deleted"),

    flag("workers", "COUNT", "", "Threads that read, frame and write; one for every two cores unless set"),
    flag("threads", "COUNT", "", "Business threads; one for each core unless set"),
    flag("gather", "MICROS", "1000", "The longest that a worker lets the exchanges' requests collect, to save CPU; 0 for the lowest latency"),
    flag("blocking-threads", "COUNT", "64", "The most threads for blocking functions"),
    flag("max-connections", "COUNT", "100000", "The most open connections, if `ulimit -n` allows that many"),
    flag("backlog", "COUNT", "4096", "The kernel's queue of connections not yet accepted"),
    flag("drain-delay", "SECONDS", "0", "On SIGTERM, how long to go on accepting with `/readyz` failing, for a load balancer to notice"),
    flag("log-format", "text|json", "text", "The form of the lines on standard error"),
];
